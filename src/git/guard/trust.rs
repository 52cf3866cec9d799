//! What the owner has accepted, one file for each repository, in the owner's home.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::hazard::{self, Hazard};
use super::repository::Repository;
use crate::git::settings::Settings;
use crate::host::accounts::Account;
use crate::host::files::{self, Perms};
use crate::host::view::agent_path;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    /// For people who look through the folder.
    repository: String,
    accepted: BTreeSet<String>,
}

struct Trust {
    file: PathBuf,
    repository: String,
}

impl Trust {
    /// A tree in a home has two paths, and a repository is the same one by either.
    fn of(repository: &Repository, settings: &Settings) -> Self {
        let path = agent_path(&repository.common_dir, &settings.owner.home);
        let name = &blake3::hash(path.as_os_str().as_bytes()).to_hex()[..32];
        let file = settings.owner.home.join(format!(".local/state/provision/trust/{name}.json"));
        Self { file, repository: path.to_string_lossy().into() }
    }

    fn accepted(&self) -> Result<BTreeSet<String>> {
        let read = || {
            let Some(json) = files::if_found(fs::read(&self.file))? else {
                return Ok(BTreeSet::new());
            };
            let record: Record = serde_json::from_slice(&json)?;
            ensure!(record.format == FORMAT, "it is in a newer format, {}", record.format);
            Ok(record.accepted)
        };
        read().with_context(|| {
            format!("cannot read {}; delete it to start afresh", self.file.display())
        })
    }

    /// What was accepted before stays so, or every switch between two branches would ask again.
    fn accept(&self, hazards: &[Hazard]) -> Result<()> {
        let mut accepted = self.accepted()?;
        accepted.extend(hazards.iter().map(|hazard| hazard.digest.clone()));
        let record = Record { format: FORMAT, repository: self.repository.clone(), accepted };
        let (uid, gid) = (nix::unistd::getuid().as_raw(), nix::unistd::getgid().as_raw());
        let write = || {
            fs::create_dir_all(self.file.parent().expect("it is in a folder"))?;
            let json = serde_json::to_vec_pretty(&record)?;
            files::replace(&files::real_path(&self.file), &json, Perms { uid, gid, mode: 0o600 })
        };
        write().with_context(|| format!("cannot write {}", self.file.display()))
    }
}

/// What `repository` would run that the owner has not accepted.
pub fn unaccepted(repository: &Repository, settings: &Settings) -> Result<Vec<Hazard>> {
    let mut hazards = hazard::all(repository, settings)?;
    if !hazards.is_empty() {
        let accepted = Trust::of(repository, settings).accepted()?;
        hazards.retain(|hazard| !accepted.contains(&hazard.digest));
    }
    Ok(hazards)
}

/// One repository, as `provision trust` shows it. What is accepted is what was read here.
pub struct Review {
    top: PathBuf,
    pending: Vec<Hazard>,
    trust: Trust,
}

impl Review {
    /// The repository that `folder` is in, and those nested in it or lying below `folder`.
    pub fn all_in(folder: &Path, owner: &Account, settings: &Settings) -> Result<Vec<Self>> {
        let name = hazard::shown(folder);
        let folder = folder.canonicalize().with_context(|| format!("cannot find {name}"))?;
        let around = super::repository_at(&folder, owner)?;
        let is_shared =
            |it: &Repository| settings.shares(it.top()) || settings.shares(&it.common_dir);
        let around = around.filter(|it| {
            is_shared(it) || (settings.shares(&folder) && !folder.starts_with(it.top()))
        });
        ensure!(
            around.is_some() || settings.shares(&folder),
            "{name} is not in a shared tree, so git never asks there"
        );
        let top = around
            .as_ref()
            .map(Repository::top)
            .filter(|top| folder.starts_with(top))
            .unwrap_or(&folder);
        let nested =
            super::repositories(top).into_iter().map(|it| super::repository_at(&it, owner));
        let mut repositories: Vec<_> = around.into_iter().collect();
        // One that cannot be read stays stopped, and says why when git turns to it.
        for repository in nested.flatten().flatten() {
            if !repositories.iter().any(|it| it.git_dir == repository.git_dir) {
                repositories.push(repository);
            }
        }
        ensure!(!repositories.is_empty(), "there is no git repository in {name}");
        let review = |it: &Repository| {
            Ok(Self {
                top: it.top().into(),
                pending: unaccepted(it, settings)?,
                trust: Trust::of(it, settings),
            })
        };
        repositories.iter().map(review).collect()
    }

    pub fn is_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub fn describe(&self) -> String {
        let described = hazard::describe(&self.pending, &self.top, usize::MAX);
        format!("In {}, git would run as you:\n{described}\n\n", hazard::shown(&self.top))
    }

    pub fn accept(self) -> Result<()> {
        self.trust.accept(&self.pending)
    }

    pub fn revoke(self) -> Result<()> {
        Ok(files::if_found(fs::remove_file(&self.trust.file)).map(drop)?)
    }
}

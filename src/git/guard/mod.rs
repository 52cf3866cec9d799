//! The owner's guard. An agent can write a shared repository's config and hooks, and git would run
//! what it finds there as whoever comes next, so the owner's git stops until they are accepted.

mod hazard;
mod invocation;
mod ordinary;
mod repository;
pub mod shim;
pub mod trust;

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::settings::Settings;
use crate::host::accounts::Account;
use crate::host::command::{Run, command};
use crate::host::text::{printable, shell_word};
pub use hazard::{Hazard, Kind, describe};
use invocation::Invocation;
pub use repository::{Repository, repositories};

/// How much of each script is shown when git is stopped. `provision trust` shows the rest.
const PREVIEW_LINES: usize = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Owner,
    Agent,
    /// Root, even as the owner, and the push user: too much is at stake to accept anything.
    Barred,
    /// Git's own check of a repository's ownership protects them.
    Other,
}

impl Role {
    pub fn current(settings: &Settings) -> Self {
        match nix::unistd::geteuid().as_raw() {
            0 => Self::Barred,
            uid if uid == settings.owner.uid => Self::Owner,
            uid if settings.agent(uid).is_some() => Self::Agent,
            uid if settings.gate.as_ref().is_some_and(|gate| gate.uid == uid) => Self::Barred,
            _ => Self::Other,
        }
    }
}

/// The shared repository that `invocation` works in, if any. It is an error if git must stop.
fn vet(invocation: &Invocation, settings: &Settings) -> Result<Option<Repository>> {
    let role = Role::current(settings);
    if role == Role::Other || !invocation.may_be_shared(settings) {
        return Ok(None);
    }
    ensure!(
        role != Role::Barred,
        "this user's git does not run in a shared tree, where an agent could make it run anything\n  \
         run it from a folder outside the tree, or as the agent: provision shell"
    );
    ensure!(
        role == Role::Agent || !invocation.has_shifting_config(),
        "git is stopped here: this shared repository's config lies behind a link into /proc\n  \
         look at .git with `ls -l`, and remove the link"
    );
    let real = shim::real_git();
    let found = Repository::find(|| {
        let mut git = Command::new(&real);
        git.args(&invocation.locating);
        git
    });
    let is_private =
        |it: &Repository| !settings.shares(&it.git_dir) && invocation.is_below(&it.git_dir);
    let repository = match found {
        Ok(Some(repository)) if !is_private(&repository) => repository,
        Err(error) if role == Role::Owner => {
            return Err(error.context("cannot check this shared repository"));
        }
        _ => return Ok(None),
    };
    if role == Role::Owner && !invocation.only_configures() {
        let mut hazards = trust::unaccepted(&repository, settings)?;
        hazards.retain(|hazard| hazard.kind != Kind::RebaseStep || invocation.continues_rebase());
        if !hazards.is_empty() {
            bail!(
                "git is stopped in {}\nAn agent can write there, and git would run this as you:\n{}\n\
                 To read it in full and accept it: {}\n\
                 To be rid of it: delete the file, or `git config --unset KEY`",
                hazard::shown(repository.top()),
                describe(&hazards, repository.top(), PREVIEW_LINES),
                trust_command(repository.top()),
            );
        }
    }
    Ok(Some(repository))
}

/// For the dispatcher, just before it runs a repository's hook. The command that is under way may
/// itself have brought the hook in, as a pull can with husky.
pub fn vet_hooks(settings: &Settings) -> Result<()> {
    match Role::current(settings) {
        Role::Owner | Role::Barred => vet(&Invocation::parse(&[]), settings).map(drop),
        Role::Agent | Role::Other => Ok(()),
    }
}

pub fn trust_command(repository: &Path) -> String {
    printable(&format!("provision trust {}", shell_word(&repository.to_string_lossy())))
}

/// The repository at `folder`, as `reader` sees it. Root may ask too, but is never the reader.
pub fn repository_at(folder: &Path, reader: &Account) -> Result<Option<Repository>> {
    Repository::find(|| {
        let mut git = git_as(reader);
        git.arg("-C").arg(folder);
        git
    })
}

fn git_as(reader: &Account) -> Command {
    // A config file may be a pipe.
    let mut git = command("timeout");
    git.args(["10", "git"]).as_account(reader);
    git
}

/// For root: what the repository at `folder` would run that the owner has not accepted.
///
/// `reader` runs git and reads the files: the owner, or an agent where root is the owner.
pub fn unaccepted(folder: &Path, reader: &Account, settings: &Settings) -> Result<Vec<Hazard>> {
    ensure!(reader.uid != 0, "root never runs git in a shared tree");
    let Some(repository) = repository_at(folder, reader)? else { return Ok(Vec::new()) };
    reader.acting(|| match reader.uid == settings.owner.uid {
        true => trust::unaccepted(&repository, settings),
        false => hazard::all(&repository, settings),
    })?
}

/// Takes a setting that [`unaccepted`] found out of its file, and leaves the rest of the file.
pub fn remove_setting(hazard: &Hazard, reader: &Account) -> Result<()> {
    let Kind::Setting { key } = &hazard.kind else { bail!("{hazard} is not a setting") };
    let mut git = git_as(reader);
    git.args(["config", "--file"]).arg(&hazard.file);
    let output = git.args(["--fixed-value", "--unset-all", "--", key, hazard.text()]).output()?;
    // Status 5 means that it is gone already.
    let is_gone = matches!(output.status.code(), Some(0 | 5));
    is_gone
        .then_some(())
        .with_context(|| format!("cannot remove {hazard}: {}", super::complaint(&output)))
}

//! The owner's guard. An agent can write a shared repository's config and hooks, and git would run
//! what it finds there as whoever comes next, so the owner's git stops until they are accepted.

mod destination;
mod hazard;
mod invocation;
mod naming;
mod ordinary;
mod repository;
mod review;
mod route;
pub mod shim;
mod trust;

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
pub use review::Review;
use trust::Trust;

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
        "{} git does not run in a shared tree, where an agent could make it run anything\n  \
         run it from a folder outside the tree, or as the agent: provision shell",
        if nix::unistd::geteuid().is_root() { "root's" } else { "the push user's" }
    );
    ensure!(
        role == Role::Agent || !invocation.has_shifting_config(),
        "git is stopped here: this shared repository's config lies behind a link into /proc\n  \
         look at .git with `ls -l`, and remove the link"
    );
    let is_private =
        |it: &Repository| !settings.shares(&it.git_dir) && invocation.is_below(&it.git_dir);
    let repository = match find(invocation) {
        Ok(Some(repository)) if !is_private(&repository) => repository,
        Err(error) if role == Role::Owner => {
            return Err(error.context("cannot check this shared repository"));
        }
        _ => return Ok(None),
    };
    if role == Role::Owner {
        check(&repository, invocation, settings)?;
    }
    Ok(Some(repository))
}

fn find(invocation: &Invocation) -> Result<Option<Repository>> {
    let real = shim::real_git();
    Repository::find(|| {
        let mut git = Command::new(&real);
        git.args(&invocation.locating);
        git
    })
}

/// Fails if `invocation` would use something in `repository` that the owner has not accepted.
fn check(repository: &Repository, invocation: &Invocation, settings: &Settings) -> Result<()> {
    let trust = Trust::of(repository, settings);
    // A home that is full or read-only must not stop `git status`.
    _ = trust.notice(repository);
    let stop = |danger: &str, hazards: &[Hazard], remedy: &str| {
        ensure!(
            hazards.is_empty(),
            "git is stopped in {}\nAn agent can write there, and {danger}:\n{}\n\
             To read it in full and accept it: {}\n{remedy}",
            hazard::shown(repository.top()),
            describe(hazards, repository.top(), PREVIEW_LINES),
            trust_command(repository.top()),
        );
        Ok(())
    };
    if !invocation.only_configures() {
        let mut hazards = trust.unaccepted(repository)?;
        hazards.retain(|hazard| hazard.kind != Kind::RebaseStep || invocation.continues_rebase());
        let remedy = "To be rid of it: delete the file, or `git config --unset KEY`";
        stop("git would run this as you", &hazards, remedy)?;
    }
    if invocation.contacts_remote() {
        let mut destinations = trust.unaccepted_destinations(repository)?;
        destinations.retain(|name, urls| !naming::is_being_named(name, urls));
        let urls: Vec<_> = destinations.into_values().flatten().collect();
        let remedy = "To put it right: `git remote set-url NAME URL`, or `git config --unset KEY`";
        stop("git would take your credentials to a URL that you did not set", &urls, remedy)?;
    }
    Ok(())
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

/// For root: what the repository at `folder` would run that the owner has not accepted, and the
/// URLs that were swapped into its remotes.
///
/// `reader` runs git and reads the files: the owner, or an agent where root is the owner.
pub fn unaccepted(folder: &Path, reader: &Account, settings: &Settings) -> Result<Vec<Hazard>> {
    ensure!(reader.uid != 0, "root never runs git in a shared tree");
    let Some(repository) = repository_at(folder, reader)? else { return Ok(Vec::new()) };
    let trust = Trust::of(&repository, settings);
    reader.acting(|| match reader.uid == settings.owner.uid {
        true => Ok([trust.unaccepted(&repository)?, trust.swapped_urls(&repository)?].concat()),
        false => hazard::all(&repository, settings),
    })?
}

/// For root: what the owner's git would stop for at `folder`. That is what it would run, and then
/// where it would fetch and push.
pub fn stops(folder: &Path, owner: &Account, settings: &Settings) -> Result<[Vec<Hazard>; 2]> {
    ensure!(owner.uid != 0, "root never runs git in a shared tree");
    let Some(repository) = repository_at(folder, owner)? else { return Ok(Default::default()) };
    let trust = Trust::of(&repository, settings);
    owner.acting(|| {
        let urls = trust.unaccepted_destinations(&repository)?.into_values().flatten().collect();
        Ok([trust.unaccepted(&repository)?, urls])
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

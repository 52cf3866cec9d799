//! A command in which the owner may name a remote. The guard waits for it, and accepts what the
//! owner typed, so that it is never mistaken for an agent's doing.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::destination::{self, Destinations};
use super::find;
use super::hazard::Hazard;
use super::invocation::Invocation;
use super::repository::Repository;
use super::trust::Trust;
use crate::git::matches;
use crate::git::settings::Settings;

/// The arguments, one a line, for a fetch that the command starts before anything is accepted.
const TYPED: &str = "PROVISION_GIT_TYPED";

#[derive(Default)]
pub struct Naming {
    /// The folders in shared trees that a clone may be about to fill.
    clones: Vec<PathBuf>,
    before: Destinations,
    /// The part of `before` that was accepted.
    accepted: Destinations,
}

impl Naming {
    pub fn of(
        invocation: &Invocation,
        repository: Option<&Repository>,
        settings: &Settings,
    ) -> Option<Self> {
        if invocation.subcommand == "clone" {
            let mut folders = invocation.clone_targets();
            let is_shared = |it: &Path| {
                it.ancestors()
                    .find_map(|it| it.canonicalize().ok())
                    .is_some_and(|it| settings.shares(&it))
            };
            folders.retain(|it| is_shared(it) && !is_repository(it));
            return (!folders.is_empty()).then_some(Self { clones: folders, ..Self::default() });
        }
        let repository = repository.filter(|_| invocation.may_name_remote())?;
        let pending = Trust::of(repository, settings).unaccepted_destinations(repository).ok()?;
        let before = destination::all(repository);
        let mut accepted = before.clone();
        accepted.retain(|name, _| !pending.contains_key(name));
        Some(Self { clones: Vec::new(), before, accepted })
    }

    /// Runs `git`. What cannot be recorded afterwards only means that the guard asks later.
    pub fn run(
        self,
        git: &mut Command,
        invocation: &Invocation,
        settings: &Settings,
    ) -> Result<ExitStatus> {
        if matches!(&*invocation.subcommand, "clone" | "remote") {
            git.env(TYPED, invocation.arguments.join("\n".as_ref()));
        }
        let mut child = git.spawn()?;
        // Only now, so that git inherits what `nohup` ignores.
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
        let pid = Pid::from_child(&child);
        std::thread::spawn(move || {
            for signal in signals.forever().filter_map(Signal::from_named_raw) {
                _ = kill_process(pid, signal);
            }
        });
        let status = child.wait()?;
        if self.clones.is_empty() {
            _ = self.accept(invocation, invocation, settings);
        }
        for clone in self.clones.iter().filter(|it| is_repository(it)) {
            _ = self.accept(&Invocation::in_folder(clone), invocation, settings);
        }
        Ok(status)
    }

    fn accept(&self, place: &Invocation, typed: &Invocation, settings: &Settings) -> Result<()> {
        let Some(repository) = find(place)? else { return Ok(()) };
        // As when a remote is renamed, or gains a second URL.
        let was_accepted =
            |url: &Hazard| self.accepted.values().flatten().any(|it| it.text() == url.text());
        let mut named = destination::all(&repository);
        named.retain(|name, urls| {
            let is_changed = self.before.get(name) != Some(urls);
            // An agent's `insteadOf` holds the very URL that the owner types for a remote.
            let is_meant = is_changed || typed.names_section(name);
            let is_typed = |url: &Hazard| is_meant && typed.names(url.text());
            urls.iter().all(|url| is_typed(url) || (is_changed && was_accepted(url)))
        });
        let trust = Trust::of(&repository, settings);
        // Of what a clone sets, only this would ask.
        let mut mirrors =
            if typed.names("--mirror") { trust.unaccepted(&repository)? } else { Vec::new() };
        mirrors.retain(|it| it.key().is_some_and(|key| matches("remote.*.mirror", key)));
        if named.is_empty() { Ok(()) } else { trust.accept(&mirrors, &named) }
    }
}

/// Whether a command that is still under way has just made this remote, as `git remote add -f` does.
pub fn is_being_named(name: &str, urls: &[Hazard]) -> bool {
    let typed = std::env::var(TYPED).unwrap_or_default();
    name.starts_with("remote.") && urls.iter().all(|url| typed.lines().any(|it| it == url.text()))
}

fn is_repository(folder: &Path) -> bool {
    folder.join(".git").exists() || folder.join("objects").exists()
}

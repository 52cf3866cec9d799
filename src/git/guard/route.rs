//! Which hooks one git command should run. Each hook of ours is a shell to start, so the guard takes
//! the shortest route that still scans the commit and runs every hook of the repository's.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::invocation::{Commit, Invocation};
use super::repository::Repository;
use super::shim::real_git;
use crate::git::scan::{Scanner, changes};
use crate::git::settings::Settings;
use crate::git::{hooks, output_of};

/// The hooksPath to use in a shared repository, if not the one that it has.
pub fn inside(
    repository: &Repository,
    invocation: &Invocation,
    settings: &Settings,
) -> Option<PathBuf> {
    let is_overridden =
        repository.config.iter().any(|it| it.key == "core.hookspath" && it.scope == "command");
    match repository.hooks_path().map(|entry| Path::new(&entry.value)) {
        Some(path) if path.starts_with(&settings.hooks) => {
            match instead_of_ours(&repository.common_dir, invocation, settings)? {
                folder if folder != Path::new(hooks::SCAN_ONLY) => Some(folder),
                _ if is_overridden => None,
                _ if is_clean_commit(repository, invocation, settings) => Some("/dev/null".into()),
                folder => Some(folder),
            }
        }
        // The repository's own, such as husky's, would skip the scan.
        Some(path) if is_literal(path) && !has_frequent(&repository.top().join(path)) => {
            Some(settings.hooks.clone())
        }
        _ => Some(hooks::thorough(&settings.hooks)),
    }
}

/// The same, elsewhere. There a hooksPath that is not ours always stays.
pub fn outside(invocation: &Invocation, settings: &Settings) -> Option<PathBuf> {
    let folder = instead_of_ours(&invocation.likely_common_dir()?, invocation, settings)?;
    let mut ask = Command::new(real_git());
    ask.args(&invocation.locating).args(["config", "core.hooksPath"]);
    let said = output_of(&mut ask).ok()?;
    (said.trim_ascii_end() == settings.hooks.as_os_str().as_encoded_bytes()).then_some(folder)
}

/// Only git can expand `~` and `%(prefix)`.
pub fn is_literal(path: &Path) -> bool {
    !path.to_string_lossy().starts_with(['~', '%'])
}

fn has_frequent(folder: &Path) -> bool {
    hooks::FREQUENT.iter().any(|name| folder.join(name).exists())
}

fn instead_of_ours(
    common_dir: &Path,
    invocation: &Invocation,
    settings: &Settings,
) -> Option<PathBuf> {
    let own = common_dir.join("hooks");
    if has_frequent(&own) {
        return Some(hooks::thorough(&settings.hooks));
    }
    // An editor would keep the setting, and use it in other repositories.
    let only_scans = invocation.commit().is_some()
        && Path::new(hooks::SCAN_ONLY).join("pre-commit").exists()
        && common_dir.join("objects").is_dir()
        && !common_dir.join("lfs").exists()
        && !hooks::ORDINARY.iter().any(|name| own.join(name).exists());
    only_scans.then(|| hooks::SCAN_ONLY.into())
}

/// Whether this commits the index as it stands, and our hooks would have nothing to say or do.
/// Scanning here saves starting this program again. On any doubt the hook scans, and reports.
fn is_clean_commit(repository: &Repository, invocation: &Invocation, settings: &Settings) -> bool {
    let git = || {
        let mut git = Command::new(real_git());
        git.args(["-c", "safe.directory=*"]);
        git
    };
    let scan = || changes::staged(git, &Scanner::for_commits(settings).ok()?, &[]).ok();
    invocation.commit() == Some(Commit::OfTheIndex)
        && invocation.is_at(repository.top())
        && env::var_os("PROVISION_EDITS").is_none()
        && !repository.top().join(".pre-commit-config.yaml").exists()
        && scan().is_some_and(|findings| findings.is_empty())
}

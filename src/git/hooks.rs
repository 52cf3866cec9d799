//! The layout of the machine's hooks folder. Its logic is `templates/git/dispatch.sh.j2`.

use std::path::{Path, PathBuf};

/// Every hook in githooks(5) but [`FREQUENT`] and `fsmonitor-watchman`, which is found by its path.
pub const ORDINARY: &[&str] = &[
    "applypatch-msg",
    "commit-msg",
    "p4-changelist",
    "p4-post-changelist",
    "p4-pre-submit",
    "p4-prepare-changelist",
    "post-applypatch",
    "post-checkout",
    "post-commit",
    "post-merge",
    "post-receive",
    "post-rewrite",
    "post-update",
    "pre-applypatch",
    "pre-auto-gc",
    "pre-commit",
    "pre-merge-commit",
    "pre-push",
    "pre-rebase",
    "pre-receive",
    "prepare-commit-msg",
    "proc-receive",
    "push-to-checkout",
    "sendemail-validate",
    "update",
];

/// These fire at every change to a ref or the index. A shell for each would double what a commit
/// pays and add seconds to a large fetch, so they are only in the [`thorough`] folder.
pub const FREQUENT: &[&str] = &["post-index-change", "reference-transaction"];

/// A folder with only the hook that scans. The guard switches to it for a commit that has no other
/// hook to run, which saves three shells.
pub const SCAN_ONLY: &str = "/usr/local/lib/provision/scan-hook";

/// The folder in which [`FREQUENT`] hooks are dispatched too. The guard switches to it in a
/// repository that has one, and the system config does for a repository that receives a push.
pub fn thorough(hooks: &Path) -> PathBuf {
    hooks.join("thorough")
}

pub fn is_hook(name: &str) -> bool {
    ORDINARY.contains(&name) || FREQUENT.contains(&name)
}

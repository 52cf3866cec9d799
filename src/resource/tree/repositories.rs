//! The git repositories that a walk came across.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::trail::Trail;

/// By tree. An audit checks them after its plan, and a second walk would add half to its time.
static SEEN: Mutex<BTreeMap<PathBuf, Vec<PathBuf>>> = Mutex::new(BTreeMap::new());

/// Whether the folder that holds this entry may be a repository.
pub fn marks_repository(trail: &Trail) -> bool {
    [c".git", c"HEAD"].contains(&trail.name())
}

/// The work trees and bare repositories among `folders`, each of which holds a `.git` or a `HEAD`.
pub fn among(top: &Path, folders: &[Trail]) -> Vec<PathBuf> {
    let paths: BTreeSet<PathBuf> =
        folders.iter().map(|trail| top.iter().chain(&trail.path()).collect()).collect();
    let is_bare = |path: &Path| !path.ends_with(".git") && path.join("objects").is_dir();
    paths
        .into_iter()
        .filter(|path| is_bare(path) || path.join(".git").symlink_metadata().is_ok())
        .collect()
}

pub fn remember(tree: &Path, folders: &[Trail]) {
    SEEN.lock().expect("no thread panics").insert(tree.into(), among(tree, folders));
}

/// What this process's plan found in `tree`, outside private folders. `None` if it made no walk.
pub fn repositories_seen(tree: &Path) -> Option<Vec<PathBuf>> {
    SEEN.lock().expect("no thread panics").get(tree).cloned()
}

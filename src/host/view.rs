//! Where agents see a tree.
//!
//! Homes are closed to agents, and an ACL that let them pass through one would expose every file
//! in it whose name they can guess. So a tree inside a home is also mounted under /srv:
//! /home/dev/projects appears as /srv/home/dev/projects. Both paths are the same folder.

use std::path::{Path, PathBuf};

const VIEWS: &str = "/srv";

/// The path by which an agent reaches `path`, which is a tree or lies in one.
pub fn agent_path(path: &Path, owner_home: &Path) -> PathBuf {
    let homes = [Path::new("/home"), Path::new("/root"), owner_home];
    let in_a_home = homes.iter().any(|home| home.parent().is_some() && path.starts_with(home));
    match path.strip_prefix("/") {
        Ok(relative) if in_a_home => Path::new(VIEWS).join(relative),
        _ => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_in_a_home_moves() {
        for (path, home, seen) in [
            ("/home/dev/projects/app", "/home/dev", "/srv/home/dev/projects/app"),
            ("/var/home/dev/work", "/var/home/dev", "/srv/var/home/dev/work"),
            ("/root/work", "/home/dev", "/srv/root/work"),
            ("/homework", "/home/dev", "/homework"),
            ("/srv/projects", "/", "/srv/projects"),
        ] {
            assert_eq!(agent_path(Path::new(path), Path::new(home)), Path::new(seen));
        }
    }
}

//! Whether a tool is still at work on an entry, so that mending it must wait.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, CWD, Statx, StatxFlags, statx};

use super::agenda::SETTLE;
use crate::host::processes;
use crate::resource::tree::{Entry, Shape};

/// Closing a file wakes us, unless it was opened under a name that it no longer has.
const WHILE_OPEN: Duration = Duration::from_secs(30);
const WHILE_DDEV_RUNS: Duration = Duration::from_millis(500);

/// For one round. Processes are looked at only if something needs mending, and then once.
pub struct Patience {
    settled_by: SystemTime,
    open_for_writing: OnceLock<HashSet<Inode>>,
    ddev_runs: OnceLock<bool>,
}

type Inode = (u32, u32, u64);

fn inode(stat: &Statx) -> Inode {
    (stat.stx_dev_major, stat.stx_dev_minor, stat.stx_ino)
}

impl Patience {
    pub fn new() -> Self {
        let settled_by = SystemTime::now() - SETTLE;
        Self { settled_by, open_for_writing: OnceLock::new(), ddev_runs: OnceLock::new() }
    }

    /// How long to leave `entry` before looking again, if it must be left.
    pub fn wait_for(&self, entry: &Entry) -> Option<Duration> {
        let is_file = entry.shape() == Shape::File;
        // DDEV sets and checks modes in its folder all through a command.
        let is_ddevs = entry.trail.upwards().any(|trail| trail.name() == c".ddev");
        if is_ddevs && *self.ddev_runs.get_or_init(|| processes::all().any(|it| it.name == "ddev"))
        {
            Some(WHILE_DDEV_RUNS)
        } else if is_file && entry.changed_since(self.settled_by) {
            Some(SETTLE)
        } else if is_file
            && self.open_for_writing.get_or_init(open_for_writing).contains(&inode(&entry.stat))
        {
            Some(WHILE_OPEN)
        } else {
            None
        }
    }
}

fn open_for_writing() -> HashSet<Inode> {
    let descriptors =
        processes::all().flat_map(|it| it.folder().join("fd").read_dir()).flatten().flatten();
    // The mode of a link in /proc/PID/fd says how the file was opened.
    let writing = descriptors
        .filter(|link| link.metadata().is_ok_and(|it| it.permissions().mode() & 0o200 != 0));
    writing
        .flat_map(|link| statx(CWD, link.path(), AtFlags::STATX_DONT_SYNC, StatxFlags::INO))
        .map(|it| inode(&it))
        .collect()
}

//! Which files were written from outside a run while it lasted.
//!
//! A file does not say who last wrote it, but fanotify says by which mount, and a run has mounts of
//! its own. The keeper lists what is written through the machine's, or by one of the owner's
//! processes in a sandbox. The list holds hashes, so it tells the agent no private names.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use nix::sys::fanotify::{EventFFlags, Fanotify, FanotifyEvent, InitFlags, MarkFlags, MaskFlags};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

use crate::host::accounts::Account;
use crate::host::view::agent_path;
use crate::profile;

/// The lists of a run and of those that delegated it, for the commit hook. It reads like PATH.
pub const VARIABLE: &str = "PROVISION_EDITS";

type Key = [u8; blake3::OUT_LEN];

/// A file in the folder that systemd keeps for this run's unit, and removes with it.
pub fn runtime_file(name: &str) -> Result<PathBuf> {
    let folder = std::env::var_os("RUNTIME_DIRECTORY");
    Ok(Path::new(&folder.context("this unit is out of date\nrun: provision apply")?).join(name))
}

/// It is missing if the kernel would not let the keeper watch.
pub fn own_list() -> Result<PathBuf> {
    runtime_file("edits")
}

/// The name finds a file that was replaced since, and the inode one that an editor renamed into place.
fn keys(path: &Path, status: Option<Metadata>) -> impl Iterator<Item = Key> + use<> {
    let inode = status.map(|it| format!("{:?}", (it.dev(), it.ino(), it.uid(), it.created().ok())));
    let hash = |bytes: &[u8]| *blake3::hash(bytes).as_bytes();
    [hash(path.as_os_str().as_bytes())].into_iter().chain(inode.map(|it| hash(it.as_bytes())))
}

pub struct Edits(HashSet<Key>);

impl Edits {
    pub fn read(lists: &[PathBuf]) -> Self {
        let keys = |list: Vec<u8>| list.as_chunks().0.to_vec();
        Self(lists.iter().flat_map(fs::read).flat_map(keys).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has(&self, path: &Path) -> bool {
        !self.is_empty()
            && keys(path, path.symlink_metadata().ok()).any(|key| self.0.contains(&key))
    }
}

/// Root's side.
pub struct Watch {
    events: Fanotify,
    /// As the agent sees them.
    trees: Vec<PathBuf>,
    machine_mounts: Vec<u64>,
    owner: Account,
    list: Mutex<(File, HashSet<Key>)>,
}

impl Watch {
    /// Watches the trees that `agent` writes.
    pub fn start(agent: &str) -> Result<Self> {
        let profile = profile::installed()?;
        let owner = super::owner(&profile)?;
        let events = Fanotify::init(
            InitFlags::FAN_CLOEXEC | InitFlags::FAN_NONBLOCK | InitFlags::FAN_UNLIMITED_QUEUE,
            EventFFlags::O_NONBLOCK | EventFFlags::O_LARGEFILE | EventFFlags::O_CLOEXEC,
        )?;
        let mark = |flags, path: &Path| {
            events.mark(
                MarkFlags::FAN_MARK_ADD | flags,
                MaskFlags::FAN_CLOSE_WRITE,
                CWD,
                Some(path),
            )
        };
        let ignored = MarkFlags::FAN_MARK_IGNORED_MASK | MarkFlags::FAN_MARK_IGNORED_SURV_MODIFY;
        let (mut trees, mut machine_mounts) = (Vec::new(), Vec::new());
        for (real, tree) in &profile.trees {
            let seen = agent_path(real, &owner.home);
            if !seen.is_dir() || tree.writers().iter().all(|name| name.as_str() != agent) {
                continue;
            }
            for path in [&**real, &*seen] {
                let outside = Path::new("/proc/1/root").join(path.strip_prefix("/")?);
                machine_mounts.push(mount_of(CWD, &outside)?);
            }
            ensure!(!machine_mounts.contains(&mount_of(CWD, &seen)?), "the run shares our mounts");
            mark(MarkFlags::FAN_MARK_MOUNT | ignored, &seen)?;
            mark(MarkFlags::FAN_MARK_FILESYSTEM, &seen)?;
            trees.push(seen);
        }
        let list = Mutex::new((File::create_new(own_list()?)?, HashSet::new()));
        Ok(Self { events, trees, machine_mounts, owner, list })
    }

    pub fn follow(&self) {
        loop {
            let _ = poll(&mut [PollFd::new(&self.events, PollFlags::IN)], None);
            self.catch_up();
        }
    }

    /// Lists all that has been written so far.
    pub fn catch_up(&self) {
        let (list, listed) = &mut *self.list.lock().unwrap();
        while let Ok(events) = self.events.read_events() {
            let keys = events.iter().filter_map(|event| self.keys_if_owners(event)).flatten();
            let new: Vec<Key> = keys.filter(|key| listed.insert(*key)).collect();
            // A full /run must not end the run.
            let _ = list.write_all(new.as_flattened());
        }
    }

    fn keys_if_owners(&self, event: &FanotifyEvent) -> Option<impl Iterator<Item = Key> + use<>> {
        // A command has often ended by now, so its pid alone would not do.
        let (file, process) = (event.fd()?, format!("/proc/{}", event.pid()));
        if !self.machine_mounts.contains(&mount_of(file, Path::new("")).ok()?)
            && fs::metadata(process).ok()?.uid() != self.owner.uid
        {
            return None;
        }
        let link = format!("/proc/self/fd/{}", file.as_raw_fd());
        let path = agent_path(&fs::read_link(&link).ok()?, &self.owner.home);
        let in_tree = self.trees.iter().any(|tree| path.starts_with(tree));
        (in_tree && path.iter().all(|name| name != ".git"))
            .then(|| keys(&path, fs::metadata(link).ok()))
    }
}

fn mount_of(from: impl AsFd, path: &Path) -> Result<u64> {
    Ok(statx(from, path, AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?.stx_mnt_id)
}

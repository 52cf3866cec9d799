//! Which files were written from outside a run while it lasted.
//!
//! A file does not say who last wrote it, but fanotify says by which mount, and a run has mounts of
//! its own. The keeper lists what is written through the machine's, or by one of the owner's
//! processes in a sandbox. The list holds hashes, so it tells the agent no private names.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::fanotify::{EventFFlags, Fanotify, FanotifyEvent, InitFlags, MarkFlags, MaskFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{AtFlags, CWD, StatxFlags, statx};

use crate::host::accounts::Account;
use crate::host::view::agent_path;
use crate::profile;

/// The lists of a run and of those that delegated it, for the commit hook. It reads like PATH.
pub const VARIABLE: &str = "PROVISION_EDITS";

/// Bounds the keeper's set at about 30 MB. A file takes two keys, or three if it was renamed.
const MOST_KEYS: usize = 1_500_000;
/// An editor writes a draft and then renames it, so a file's name is looked up again for a while.
const RENAME_WAIT: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// Each holds a descriptor, of which a service has 1,024.
const MOST_RECENT: usize = 256;

type Key = [u8; 8];

/// A file in the folder that systemd keeps for this run's unit, and removes with it.
pub fn runtime_file(name: &str) -> Result<PathBuf> {
    let folder = std::env::var_os("RUNTIME_DIRECTORY");
    Ok(Path::new(&folder.context("this unit is out of date\nrun: provision apply")?).join(name))
}

/// It is missing if the kernel would not let the keeper watch.
pub fn own_list() -> Result<PathBuf> {
    runtime_file("edits")
}

/// The name finds a file that was replaced since, and the inode one that was renamed.
fn keys(path: &Path, status: Option<Metadata>) -> impl Iterator<Item = Key> + use<> {
    let inode = status.map(|it| format!("{:?}", (it.dev(), it.ino(), it.uid(), it.created().ok())));
    let hash = |bytes: &[u8]| blake3::hash(bytes).as_bytes().as_chunks().0[0];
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

    /// Whether the keeper has stopped listing.
    pub fn is_full(&self) -> bool {
        self.0.len() >= MOST_KEYS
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
    list: Mutex<List>,
}

struct List {
    file: File,
    listed: Edits,
    recent: VecDeque<(Instant, FanotifyEvent)>,
}

impl List {
    fn create(path: &Path) -> Result<Self> {
        Ok(Self {
            file: File::create_new(path)?,
            listed: Edits(HashSet::new()),
            recent: VecDeque::new(),
        })
    }

    fn add(&mut self, keys: impl IntoIterator<Item = Key>) {
        let new: Vec<_> = keys
            .into_iter()
            .filter(|key| !self.listed.is_full() && self.listed.0.insert(*key))
            .collect();
        // A full /run must not end the run.
        let _ = self.file.write_all(new.as_flattened());
    }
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
        let list = Mutex::new(List::create(&own_list()?)?);
        Ok(Self { events, trees, machine_mounts, owner, list })
    }

    pub fn follow(&self) {
        let (mut looked, mut is_idle) = (Instant::now(), true);
        loop {
            let timeout = Timespec::try_from(LOOK_EVERY).ok().filter(|_| !is_idle);
            let _ = poll(&mut [PollFd::new(&self.events, PollFlags::IN)], timeout.as_ref());
            self.catch_up();
            let list = &mut *self.list.lock().unwrap();
            if looked.elapsed() >= LOOK_EVERY {
                let names = list.recent.iter().filter_map(|(_, event)| self.keys_in_tree(event));
                let keys: Vec<_> = names.flatten().collect();
                list.add(keys);
                list.recent.retain(|(since, _)| since.elapsed() < RENAME_WAIT);
                looked = Instant::now();
            }
            is_idle = list.recent.is_empty();
        }
    }

    /// Lists all that has been written so far.
    pub fn catch_up(&self) {
        let list = &mut *self.list.lock().unwrap();
        while let Ok(events) = self.events.read_events() {
            for event in events.into_iter().filter(|event| self.is_owners(event)) {
                let Some(keys) = self.keys_in_tree(&event) else { continue };
                list.add(keys);
                list.recent.push_front((Instant::now(), event));
                if let Some((_, oldest)) = list.recent.remove(MOST_RECENT) {
                    list.add(self.keys_in_tree(&oldest).into_iter().flatten());
                }
            }
        }
    }

    fn is_owners(&self, event: &FanotifyEvent) -> bool {
        // A command has often ended by now, so its pid alone would not do.
        let mount = event.fd().and_then(|file| mount_of(file, Path::new("")).ok());
        mount.is_some_and(|mount| self.machine_mounts.contains(&mount))
            || fs::metadata(format!("/proc/{}", event.pid()))
                .is_ok_and(|process| process.uid() == self.owner.uid)
    }

    fn keys_in_tree(&self, event: &FanotifyEvent) -> Option<impl Iterator<Item = Key> + use<>> {
        let link = format!("/proc/self/fd/{}", event.fd()?.as_raw_fd());
        let path = fs::read_link(&link).ok()?.into_os_string();
        // The kernel adds this to the name of a file that has been replaced.
        let path = path.as_bytes().strip_suffix(b" (deleted)").unwrap_or(path.as_bytes());
        let path = agent_path(Path::new(OsStr::from_bytes(path)), &self.owner.home);
        let in_tree = self.trees.iter().any(|tree| path.starts_with(tree));
        (in_tree && path.iter().all(|name| name != ".git"))
            .then(|| keys(&path, fs::metadata(link).ok()))
    }
}

fn mount_of(from: impl AsFd, path: &Path) -> Result<u64> {
    Ok(statx(from, path, AtFlags::EMPTY_PATH, StatxFlags::MNT_ID)?.stx_mnt_id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_stops_growing_and_its_reader_can_tell() {
        let folder = tempfile::tempdir().unwrap();
        let path = [folder.path().join("edits")];
        let mut list = List::create(&path[0]).unwrap();
        list.add(keys(Path::new("/first"), None));
        assert!(!Edits::read(&path).is_full());
        list.add((0..MOST_KEYS as u64 + 100).map(u64::to_le_bytes));
        let edits = Edits::read(&path);
        assert!(edits.is_full() && edits.has(Path::new("/first")));
        assert_eq!(edits.0.len(), MOST_KEYS);
    }
}

//! What is uncommitted in a working tree, and whose it is.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::host::accounts::Account;

/// The arguments of the `git status` that [`Changes::parse`] reads.
pub const STATUS: [&str; 8] = [
    "status",
    "--porcelain=v2",
    "-z",
    "--branch",
    "--no-ahead-behind",
    "--no-renames",
    "--untracked-files=all",
    "--ignore-submodules=none",
];
const MOST_NAMED: usize = 5;

#[derive(Default)]
pub struct Changes {
    pub branch: Option<String>,
    pub commit: Option<String>,
    /// Whether a tracked file has changed. Nothing says who changed it.
    pub tracked: bool,
    /// Whether there is an untracked file that this agent, or a container of its, made.
    pub own_files: bool,
    /// Untracked files that the owner or another agent made.
    pub others_files: Vec<PathBuf>,
    /// Submodules that have uncommitted changes inside them.
    pub submodules: Vec<PathBuf>,
}

impl Changes {
    pub fn parse(status: &[u8], top: &Path) -> Self {
        let mut changes = Self::default();
        // A container's uids have no account.
        let mut is_others = BTreeMap::from([(nix::unistd::getuid().as_raw(), false)]);
        let path = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
        let text = |bytes: &[u8]| Some(String::from_utf8_lossy(bytes).into_owned());
        for entry in status.split(|byte| *byte == 0).filter(|entry| !entry.is_empty()) {
            match entry.splitn(9, |byte| *byte == b' ').collect::<Vec<_>>()[..] {
                [b"#", b"branch.head", name] if name != b"(detached)" => {
                    changes.branch = text(name)
                }
                [b"#", b"branch.oid", id] if id != b"(initial)" => changes.commit = text(id),
                [b"#", ..] => {}
                [b"?", ..] => {
                    let file = path(&entry[2..]);
                    let Ok(uid) = top.join(&file).symlink_metadata().map(|it| it.uid()) else {
                        continue;
                    };
                    if *is_others
                        .entry(uid)
                        .or_insert_with(|| matches!(Account::with_uid(uid), Ok(Some(_))))
                    {
                        changes.others_files.push(file);
                    } else {
                        changes.own_files = true;
                    }
                }
                [b"1", _, [b'S', _, inside @ ..], .., name] if inside != b".." => {
                    changes.submodules.push(path(name));
                    changes.tracked = true;
                }
                _ => changes.tracked = true,
            }
        }
        changes
    }

    /// An ignore file that matches [`Self::others_files`].
    pub fn ignore_file(&self) -> Vec<u8> {
        let escape = |byte: &u8| match byte {
            b'\n' | b'\r' => vec![b'?'],
            b'*' | b'?' | b'[' | b'\\' | b' ' => vec![b'\\', *byte],
            _ => vec![*byte],
        };
        let line = |file: &PathBuf| {
            let name = file.as_os_str().as_bytes().iter().flat_map(escape);
            b"/".iter().copied().chain(name).chain(*b"\n").collect::<Vec<_>>()
        };
        self.others_files.iter().flat_map(line).collect()
    }
}

/// The first few of `files`, for a message.
pub fn named(files: &[PathBuf]) -> String {
    let names: Vec<_> = files.iter().take(MOST_NAMED).map(|it| it.to_string_lossy()).collect();
    match files.len().saturating_sub(MOST_NAMED) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

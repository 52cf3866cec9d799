//! What is uncommitted in a working tree, and whose it is.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use crate::host::accounts::Account;
use crate::host::files::may;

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
    /// Those that git can commit.
    pub files: Vec<Change>,
    pub conflicts: Vec<PathBuf>,
    pub unreadable: Vec<PathBuf>,
    /// Submodules that have uncommitted changes inside them.
    pub submodules: Vec<PathBuf>,
    /// Repositories that are no submodules. A commit would hold none of their files.
    pub nested: Vec<PathBuf>,
}

pub struct Change {
    pub path: PathBuf,
    pub is_tracked: bool,
    /// Whether the index differs from the last commit.
    pub is_staged: bool,
    /// Whether the file differs from the index.
    pub is_unstaged: bool,
    /// None if it was deleted.
    pub status: Option<Metadata>,
    /// Whether the file belongs to this agent or one of its containers. Others can still edit it.
    pub is_own: bool,
}

impl Changes {
    pub fn parse(status: &[u8], top: &Path) -> Self {
        let mut changes = Self::default();
        // A container's uids have no account.
        let mut own_uids = BTreeMap::from([(nix::unistd::getuid().as_raw(), true)]);
        let mut is_own = |uid| {
            *own_uids.entry(uid).or_insert_with(|| !matches!(Account::with_uid(uid), Ok(Some(_))))
        };
        let path = |bytes: &[u8]| PathBuf::from(OsStr::from_bytes(bytes));
        let text = |bytes: &[u8]| Some(String::from_utf8_lossy(bytes).into_owned());
        for entry in status.split(|byte| *byte == 0) {
            let fields = |count| entry.splitn(count, |byte| *byte == b' ').collect::<Vec<_>>();
            let (path, is_tracked, [is_staged, is_unstaged]) = match fields(9)[..] {
                [b"1", [staged, unstaged], submodule, .., name] => {
                    if matches!(submodule, [b'S', _, inside @ ..] if inside != b"..") {
                        changes.submodules.push(path(name));
                    }
                    (path(name), true, [staged, unstaged].map(|mark| *mark != b'.'))
                }
                [b"?", ..] if !entry.ends_with(b"/") => (path(&entry[2..]), false, [false, true]),
                ref other => {
                    match *other {
                        [b"#", b"branch.head", name] if name != b"(detached)" => {
                            changes.branch = text(name)
                        }
                        [b"#", b"branch.oid", id] if id != b"(initial)" => {
                            changes.commit = text(id)
                        }
                        [b"?", ..] => changes.nested.push(path(&entry[2..])),
                        [b"u", ..] => changes.conflicts.extend(fields(11).pop().map(path)),
                        _ => {}
                    }
                    continue;
                }
            };
            let status = top.join(&path).symlink_metadata().ok();
            if status.as_ref().is_some_and(Metadata::is_file)
                && !may(&top.join(&path), Access::READ_OK)
            {
                changes.unreadable.push(path);
            } else {
                let is_own = status.as_ref().is_some_and(|it| is_own(it.uid()));
                changes.files.push(Change {
                    path,
                    is_tracked,
                    is_staged,
                    is_unstaged,
                    status,
                    is_own,
                });
            }
        }
        changes
    }

    pub fn paths(&self, wanted: impl Fn(&Change) -> bool) -> Vec<&Path> {
        self.files.iter().filter(|it| wanted(it)).map(|it| &*it.path).collect()
    }
}

/// An ignore file that matches `files`.
pub fn ignore_file(files: &[&Path]) -> Vec<u8> {
    let escape = |byte: &u8| match byte {
        b'\n' | b'\r' => vec![b'?'],
        b'*' | b'?' | b'[' | b'\\' | b' ' => vec![b'\\', *byte],
        _ => vec![*byte],
    };
    let line = |file: &&Path| {
        let name = file.as_os_str().as_bytes().iter().flat_map(escape);
        b"/".iter().copied().chain(name).chain(*b"\n").collect::<Vec<_>>()
    };
    files.iter().flat_map(line).collect()
}

/// The first few of `files`, for a message.
pub fn named(files: &[impl AsRef<Path>]) -> String {
    let names: Vec<_> =
        files.iter().take(MOST_NAMED).map(|it| it.as_ref().to_string_lossy()).collect();
    match files.len().saturating_sub(MOST_NAMED) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

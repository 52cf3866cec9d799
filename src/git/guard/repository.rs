//! A repository as git itself finds and reads it. Asking git leaves no room for a layout or a
//! config syntax that it reads one way and we another, and neither question runs anything.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use crate::git::complaint;

pub struct Repository {
    pub git_dir: PathBuf,
    /// Holds the config and hooks. It differs from `git_dir` in a linked work tree.
    pub common_dir: PathBuf,
    pub work_tree: Option<PathBuf>,
    pub config: Vec<Entry>,
}

pub struct Entry {
    pub scope: String,
    pub file: PathBuf,
    pub key: String,
    pub value: String,
}

impl Entry {
    pub fn is_repositorys(&self) -> bool {
        !["system", "global", "command"].contains(&&*self.scope)
    }
}

impl Repository {
    /// The repository that a `git()` command would work in, if there is one.
    pub fn find(git: impl Fn() -> Command) -> Result<Option<Self>> {
        let ask = |question: &[&str]| -> Result<Child> {
            let mut git = git();
            git.args(["--no-pager", "-c", "safe.directory=*"]).args(question);
            git.env("LC_ALL", "C").env_remove("GIT_CONFIG").stdin(Stdio::null());
            git.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().context("cannot run git")
        };
        let config = ask(&["config", "--list", "--null", "--show-scope", "--show-origin"])?;
        let places = ["--path-format=absolute", "--git-dir", "--git-common-dir", "--show-toplevel"];
        let places = ask(&[&["rev-parse"], &places[..]].concat())?;
        let (config, places) = (config.wait_with_output()?, places.wait_with_output()?);

        let lines = places.stdout.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
        let lines: Vec<_> = lines.map(|line| PathBuf::from(OsStr::from_bytes(line))).collect();
        let count = memchr::memchr_iter(b'\n', &places.stdout).count();
        let (git_dir, common_dir, work_tree) = match (&lines[..], places.status.success()) {
            ([git_dir, common, top], true) if count == 3 => (git_dir, common, Some(top.clone())),
            ([git_dir, common], false) if count == 2 => (git_dir, common, None),
            ([], _) if places.stderr.starts_with(b"fatal: not a git repository") => {
                return Ok(None);
            }
            ([], _) => bail!("{}", complaint(&places)),
            _ => bail!("the repository's path holds a line break"),
        };
        ensure!(config.status.success(), "{}", complaint(&config));
        let config =
            parse_config(&config.stdout, work_tree.as_ref().unwrap_or(git_dir), common_dir);
        Ok(Some(Self {
            git_dir: git_dir.clone(),
            common_dir: common_dir.clone(),
            work_tree,
            config,
        }))
    }

    /// Where its hooks run, and its name for people.
    pub fn top(&self) -> &Path {
        self.work_tree.as_ref().unwrap_or(&self.git_dir)
    }

    /// The `core.hooksPath` that is in force, leaving the command line aside.
    pub fn hooks_path(&self) -> Option<&Entry> {
        self.config.iter().rfind(|entry| entry.key == "core.hookspath" && entry.scope != "command")
    }
}

fn parse_config(listed: &[u8], top: &Path, common_dir: &Path) -> Vec<Entry> {
    let fields: Vec<_> = listed.split(|&byte| byte == 0).collect();
    // Git names a file from where it works, which for a submodule's fetch is not `top`.
    let own = fields.chunks_exact(3).find(|fields| fields[0] == b"local").map(|fields| fields[1]);
    let file = |origin: &[u8]| match own == Some(origin) {
        true => common_dir.join("config"),
        false => top.join(OsStr::from_bytes(origin.strip_prefix(b"file:").unwrap_or_default())),
    };
    let entry = |fields: &[&[u8]]| {
        let setting = String::from_utf8_lossy(fields[2]);
        let (key, value) = setting.split_once('\n').unwrap_or((&setting, ""));
        Entry {
            scope: String::from_utf8_lossy(fields[0]).into(),
            file: file(fields[1]),
            key: key.into(),
            value: value.into(),
        }
    };
    fields.chunks_exact(3).map(entry).collect()
}

/// Every work tree and bare repository in or below `folder`, nested ones included.
///
/// Links are not followed. `node_modules` is passed over, being vast; the guard itself needs no
/// list, and checks a repository there like any other.
pub fn repositories(folder: &Path) -> Vec<PathBuf> {
    let (mut found, mut level) = (Vec::new(), vec![folder.to_owned()]);
    while !level.is_empty() {
        let looked: Vec<_> = level.into_par_iter().map(look_in).collect();
        level = Vec::new();
        for (repository, below) in looked {
            found.extend(repository);
            level.extend(below);
        }
    }
    found.sort();
    found
}

/// `folder` if it is a repository, and the folders in it that may hold more.
fn look_in(folder: PathBuf) -> (Option<PathBuf>, Vec<PathBuf>) {
    let (mut below, mut has_git, mut has_head) = (Vec::new(), false, false);
    for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
        match entry.file_name().as_bytes() {
            b".git" => has_git = true,
            b"HEAD" => has_head = true,
            b"node_modules" => {}
            _ if entry.file_type().is_ok_and(|kind| kind.is_dir()) => below.push(entry.path()),
            _ => {}
        }
    }
    let is_bare = has_head && !has_git && folder.join("objects").is_dir();
    if is_bare {
        below.retain(|path| !path.ends_with("objects"));
    }
    ((has_git || is_bare).then_some(folder), below)
}

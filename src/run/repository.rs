//! Git, as the launcher uses it. These are its plumbing commands: `add` and `commit` would each
//! look at every file again, and run hooks, whose opinions must not cost the work.

use std::collections::HashSet;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rustix::fs::Access;
use tempfile::TempPath;

use super::changes::{Changes, STATUS};
use crate::git::guard::shim::real_git;
use crate::host::command::Run;
use crate::host::files::{if_found, may};

const MOST_FINDINGS: usize = 20;
/// An editor's own `git status` holds the index for a moment.
const LOCK_WAIT: (u32, Duration) = (100, Duration::from_millis(20));
const HEAL_WAIT_SECONDS: i64 = 30;
const UNFINISHED: [(&str, &str); 5] = [
    ("MERGE_HEAD", "merge"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

pub struct Repository {
    pub top: PathBuf,
    pub git_dir: PathBuf,
}

impl Repository {
    pub fn open(top: &Path) -> Result<Self> {
        let mut repository = Self { top: top.into(), git_dir: PathBuf::new() };
        let git_dir = repository
            .text(&["rev-parse", "--absolute-git-dir"])
            .with_context(|| format!("the agent cannot use the repository of {}", top.display()))?;
        repository.git_dir = git_dir.into();
        Ok(repository)
    }

    /// A repository that was copied or moved into a tree just now is not shared until it is healed.
    pub fn wait_until_shared(&self) {
        let parts = ["", "objects", "refs/heads", "logs/HEAD", "logs/refs/heads"];
        let mut parts = parts.map(|part| self.git_dir.join(part)).to_vec();
        parts.push(self.top.clone());
        let is_closed = |part: &PathBuf| part.exists() && !may(part, Access::WRITE_OK);
        let arrived = self.top.metadata().map_or(0, |it| it.ctime());
        let is_recent =
            || (0..HEAL_WAIT_SECONDS).contains(&(Timestamp::now().as_second() - arrived));
        while parts.iter().any(is_closed) && is_recent() {
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    pub fn status(&self) -> Result<Changes> {
        Ok(Changes::parse(&output(&mut self.git(&STATUS), b"")?, &self.top))
    }

    /// The operation that is waiting to be continued, if one is.
    pub fn unfinished(&self) -> Option<&'static str> {
        UNFINISHED.iter().find(|(file, _)| self.git_dir.join(file).exists()).map(|(_, what)| *what)
    }

    /// A git that was killed with its run leaves these behind.
    pub fn clear_own_locks(&self) {
        for lock in ["index.lock", "HEAD.lock"].map(|name| self.git_dir.join(name)) {
            if lock.metadata().is_ok_and(|it| it.uid() == nix::unistd::getuid().as_raw()) {
                let _ = fs::remove_file(lock);
            }
        }
    }

    /// The inodes that tracked files had before they went missing, as far as the index holds them.
    pub fn missing_inodes(&self) -> Result<HashSet<u32>> {
        let listing = self.text(&["ls-files", "--deleted", "--debug"])?;
        Ok(listing.lines().filter_map(|line| line.split_once("\tino: ")?.1.parse().ok()).collect())
    }

    pub fn last_commits(&self) -> Vec<String> {
        let log =
            self.text(&["log", "-5", "--no-show-signature", "--format=%h %<(72,trunc)%s (%an)"]);
        let tidy = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        log.unwrap_or_default().lines().map(tidy).collect()
    }

    /// Makes a commit that is on no branch yet. `author` is `Name <email>`, or else the agent.
    pub fn commit(
        &self,
        tree: &str,
        parent: Option<&str>,
        message: &str,
        author: Option<&str>,
    ) -> Result<String> {
        let mut commit = self.git(&["commit-tree", "--no-gpg-sign", "-m", message, tree]);
        commit.args(parent.iter().flat_map(|parent| ["-p", parent]));
        if let Some((name, email)) = author.and_then(|it| it.trim_end_matches('>').split_once(" <"))
        {
            commit.env("GIT_AUTHOR_NAME", name).env("GIT_AUTHOR_EMAIL", email);
        }
        text(&mut commit)
    }

    /// A copy of the index to work on. If the scan objects to it, the real one is as it was.
    pub fn draft(&self) -> Result<Draft<'_>> {
        let index = self.git_dir.join("index");
        let copy = tempfile::Builder::new().prefix("index-").tempfile_in(&self.git_dir);
        let copy = copy.with_context(|| format!("cannot write {}", self.git_dir.display()))?;
        let file = copy.into_temp_path();
        match if_found(index.metadata())? {
            Some(original) => {
                fs::copy(&index, &file)?;
                // Git compares its index's time with each file's.
                fs::File::open(&file)?.set_modified(original.modified()?)?;
            }
            None => fs::remove_file(&file)?,
        }
        Ok(Draft { repository: self, file })
    }

    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        text(&mut self.git(arguments))
    }

    /// The guard has nothing to keep from an agent, so it is passed by.
    pub fn git(&self, arguments: &[&str]) -> Command {
        let mut git = Command::new(real_git());
        git.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
        git.arg("--literal-pathspecs").args(arguments).current_dir(&self.top);
        git
    }
}

pub struct Draft<'a> {
    repository: &'a Repository,
    file: TempPath,
}

impl Draft<'_> {
    /// Stages `paths` as they are in the working tree.
    pub fn add(&self, paths: &[&Path]) -> Result<()> {
        // Git refuses to look at a file whose folder has become a link.
        let top = &self.repository.top;
        let is_there = |path: &&Path| {
            top.join(path).symlink_metadata().is_ok()
                && !path.ancestors().skip(1).any(|folder| top.join(folder).is_symlink())
        };
        let (there, gone): (Vec<&Path>, _) = paths.iter().copied().partition(is_there);
        for (how, paths) in [("--force-remove", gone), ("--remove", there)] {
            if !paths.is_empty() {
                let update = ["update-index", "--add", "--replace", how, "-z", "--stdin"];
                output(&mut self.git(&update), &listed(&paths))?;
            }
        }
        Ok(())
    }

    pub fn unstage(&self, paths: &[&Path]) -> Result<()> {
        unstage(&mut self.git(&[]), paths)
    }

    /// The tree that is staged, once the secret scan has passed it.
    pub fn scanned_tree(&self) -> Result<String> {
        let mut scan = Command::new(std::env::current_exe()?);
        scan.args(["scan", "--staged"]).current_dir(&self.repository.top);
        scan.env("PATH", real_git().with_file_name(""));
        let (scan, tree) = std::thread::scope(|scope| {
            // Without the flag, git looks up every file's object, which is most of its time.
            let tree = scope.spawn(|| text(&mut self.git(&["write-tree", "--missing-ok"])));
            (scan.env("GIT_INDEX_FILE", &self.file).output_with(b""), tree.join())
        });
        let Output { status, stdout, stderr } = scan?;
        let report = String::from_utf8_lossy(if stdout.is_empty() { &stderr } else { &stdout });
        let report = report.lines().take(MOST_FINDINGS).collect::<Vec<_>>().join("\n");
        ensure!(status.success(), "the secret scan stopped the commit\n{report}");
        tree.expect("running git does not panic")
    }

    /// Makes it the real index, by way of git's lock. One that is held for long is passed over,
    /// since the commits have been made, and the old index would seem to undo them.
    pub fn install(self) -> Result<()> {
        let [index, lock] = ["index", "index.lock"].map(|it| self.repository.git_dir.join(it));
        let mut file = self.file;
        for _ in 0..LOCK_WAIT.0 {
            match file.persist_noclobber(&lock) {
                Ok(()) => return Ok(fs::rename(lock, index)?),
                Err(failure) => file = failure.path,
            }
            std::thread::sleep(LOCK_WAIT.1);
        }
        Ok(file.persist(index)?)
    }

    fn git(&self, arguments: &[&str]) -> Command {
        let mut git = self.repository.git(arguments);
        git.env("GIT_INDEX_FILE", &self.file);
        git
    }
}

/// Puts `paths` back as they are in the last commit, in the index that `git` uses.
pub fn unstage(git: &mut Command, paths: &[&Path]) -> Result<()> {
    if !paths.is_empty() {
        git.args(["reset", "--quiet", "--pathspec-file-nul", "--pathspec-from-file=-"]);
        output(git, &listed(paths))?;
    }
    Ok(())
}

fn listed(paths: &[&Path]) -> Vec<u8> {
    paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect()
}

fn text(git: &mut Command) -> Result<String> {
    Ok(String::from_utf8_lossy(&output(git, b"")?).trim_end().to_owned())
}

pub fn output(git: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let Output { status, stdout, stderr } = git.output_with(input)?;
    ensure!(status.success(), "git: {}", String::from_utf8_lossy(&stderr).trim());
    Ok(stdout)
}

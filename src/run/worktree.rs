//! The git work around a run: its topic branch and its safety net. All of it runs as the agent.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::branch::Branches;

#[derive(Debug, Deserialize, Serialize)]
pub struct TopicRequest {
    pub repository: PathBuf,
    pub branches: Branches,
    /// Whose any uncommitted changes are, as `Name <email>`.
    pub earlier_author: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Topic {
    pub branch: String,
    /// The agent's own identity, as `Name <email>`.
    pub author: String,
    pub branches: Branches,
    /// The branch that the run left, and its commit then.
    pub base: Option<(String, String)>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Saved {
    Committed { branch: String },
    Uncommitted { why: String },
}

pub struct Repository<'a>(pub &'a Path);

struct Status {
    branch: Option<String>,
    commit: Option<String>,
    is_dirty: bool,
}

const UNFINISHED: [(&str, &str); 5] = [
    ("MERGE_HEAD", "merge"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

impl Repository<'_> {
    /// Moves to a topic branch. Changes that are already there become its first commit, under
    /// their author's name: left lying, the agent's first `git add` would claim them.
    pub fn begin(&self, request: TopicRequest, id: &str, notes: &mut Vec<String>) -> Result<Topic> {
        let (git_dir, status) = (self.git_dir()?, self.status()?);
        if let Some((_, what)) = UNFINISHED.iter().find(|(file, _)| git_dir.join(file).exists()) {
            bail!("a {what} is unfinished in {}\nfinish or abort it first", self.0.display());
        }
        if status.is_dirty {
            self.scan_changes(&git_dir).context(
                "the uncommitted changes cannot be set apart from the agent's work; \
                 commit, ignore or remove them first",
            )?;
        }
        let branch = self.move_to_topic(&request.branches, &status)?;
        if status.is_dirty {
            let author = format!("--author={}", request.earlier_author);
            // The index may hold a version of a file that is nowhere else.
            let staged =
                self.commit(&format!("Staged changes from before run {id}"), &[&author])?;
            notes.extend(self.add_all(None)?);
            if self.commit(&format!("Changes from before run {id}"), &[&author])? || staged {
                let author = &request.earlier_author;
                notes.push(format!("uncommitted changes are now on {branch}, as by {author}"));
            }
        }
        let base = status.branch.filter(|base| *base != branch).zip(status.commit);
        let author = without_date(&self.text(&["var", "GIT_AUTHOR_IDENT"])?);
        Ok(Topic { branch, author, branches: request.branches, base })
    }

    /// Commits what the run left. None if it left nothing.
    pub fn save(&self, topic: &Topic, id: &str, notes: &mut Vec<String>) -> Result<Option<Saved>> {
        if let Some((base, commit)) = &topic.base
            && self.text(&["rev-parse", &format!("refs/heads/{base}")]).ok().as_ref()
                != Some(commit)
        {
            notes.push(format!("{base} changed during the run; it was at {commit}"));
        }
        let status = self.status()?;
        if !status.is_dirty {
            return Ok(None);
        }
        let git_dir = self.git_dir()?;
        // A git that was killed with the run leaves its lock behind.
        let lock = git_dir.join("index.lock");
        if lock.metadata().is_ok_and(|it| it.uid() == nix::unistd::getuid().as_raw()) {
            fs::remove_file(lock)?;
        }
        self.scan_changes(&git_dir)?;
        let branch = self.move_to_topic(&topic.branches.for_leftovers(), &status)?;
        notes.extend(self.add_all(None)?);
        let committed = self.commit(&format!("Save what run {id} left uncommitted"), &[])?;
        Ok(committed.then_some(Saved::Committed { branch }))
    }

    pub fn last_commits(&self) -> Vec<String> {
        let log =
            self.text(&["log", "-5", "--no-show-signature", "--format=%h %<(72,trunc)%s (%an)"]);
        let tidy = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        log.unwrap_or_default().lines().map(tidy).collect()
    }

    fn move_to_topic(&self, branches: &Branches, status: &Status) -> Result<String> {
        if let Some(current) = status.branch.as_ref().filter(|it| branches.is_topic(it)) {
            return Ok(current.clone());
        }
        let name = branches.new_name();
        // A branch that the profile names outright is used by one run after another.
        let exists = self.text(&["rev-parse", "--verify", &format!("refs/heads/{name}")]).is_ok();
        let how: &[&str] = if exists { &[&name, "--"] } else { &["-b", &name] };
        self.text(&[&["checkout", "--quiet"], how].concat())?;
        Ok(name)
    }

    /// Scans what is staged and what would be, without touching the real index.
    fn scan_changes(&self, git_dir: &Path) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let trial = scratch.path().join("index");
        if git_dir.join("index").exists() {
            // Git compares its index's time with each file's, so the copy keeps it.
            fs::copy(git_dir.join("index"), &trial)?;
            fs::File::open(&trial)?.set_modified(git_dir.join("index").metadata()?.modified()?)?;
        }
        self.add_all(Some(&trial))?;
        for index in [trial, git_dir.join("index")] {
            let mut scan = Command::new(std::env::current_exe()?);
            scan.args(["scan", "--staged"]).env("GIT_INDEX_FILE", index);
            let Output { status, stdout, stderr } = self.output(&mut scan)?;
            let report = String::from_utf8_lossy(&[stdout, stderr].concat()).trim().to_owned();
            ensure!(status.success(), "the secret scan stopped the commit\n{report}");
        }
        Ok(())
    }

    /// Stages all that the agent can read. Says what it could not, such as a private file.
    fn add_all(&self, index: Option<&Path>) -> Result<Option<String>> {
        let mut add = git(&["add", "--all", "--ignore-errors"]);
        let output = self.output(add.envs(index.map(|index| ("GIT_INDEX_FILE", index))))?;
        let said = String::from_utf8_lossy(&output.stderr);
        match output.status.code() {
            Some(0) => Ok(None),
            Some(1) => Ok(Some(format!("some files stay uncommitted:\n{}", said.trim()))),
            _ => bail!("git add: {}", said.trim()),
        }
    }

    /// Whether there was anything to commit.
    fn commit(&self, message: &str, options: &[&str]) -> Result<bool> {
        let has_changes = self.text(&["diff", "--cached", "--quiet", "--no-ext-diff"]).is_err();
        if has_changes {
            self.text(&[&["commit", "--quiet", "--no-gpg-sign", "-m", message], options].concat())?;
        }
        Ok(has_changes)
    }

    fn git_dir(&self) -> Result<PathBuf> {
        self.text(&["rev-parse", "--absolute-git-dir"]).map(PathBuf::from)
    }

    fn status(&self) -> Result<Status> {
        let options =
            ["--untracked-files=normal", "--ignore-submodules=dirty", "--no-ahead-behind"];
        let text =
            self.text(&[&["status", "--porcelain=v2", "--branch"][..], &options].concat())?;
        let header = |name: &str, absent: &str| {
            let value = text.lines().find_map(|line| line.strip_prefix(name));
            value.filter(|value| *value != absent).map(str::to_owned)
        };
        Ok(Status {
            branch: header("# branch.head ", "(detached)"),
            commit: header("# branch.oid ", "(initial)"),
            is_dirty: text.lines().any(|line| !line.starts_with('#')),
        })
    }

    fn text(&self, arguments: &[&str]) -> Result<String> {
        let Output { status, stdout, stderr } = self.output(&mut git(arguments))?;
        let said = String::from_utf8_lossy(&stderr);
        ensure!(status.success(), "git {}: {}", arguments[0], said.trim());
        Ok(String::from_utf8_lossy(&stdout).trim_end().to_owned())
    }

    fn output(&self, command: &mut Command) -> Result<Output> {
        let output = command.current_dir(self.0).stdin(Stdio::null()).output();
        output.with_context(|| format!("cannot run git in {}", self.0.display()))
    }
}

/// `Name <email>`, from an identity as `git var` prints it.
pub fn without_date(identity: &str) -> String {
    identity.split_inclusive('>').take(1).collect()
}

/// Hooks are off, since a linter's opinion must not cost the work; the scan is run by name.
fn git(arguments: &[&str]) -> Command {
    let mut git = Command::new("git");
    for setting in ["core.hooksPath=/dev/null", "core.fsmonitor=false", "maintenance.auto=false"] {
        git.args(["-c", setting]);
    }
    git.arg("--no-optional-locks").args(arguments);
    git
}

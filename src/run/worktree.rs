//! The git work around a run: its topic branch and its safety net. All of it runs as the agent.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use super::branch::Branches;
use super::changes::{Changes, STATUS, named};
use crate::host::files::if_found;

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
    /// Hides others' untracked files from the agent's git.
    pub ignore_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Saved {
    Committed { branch: String },
    Uncommitted { why: String },
}

pub struct Repository<'a>(pub &'a Path);

const UNFINISHED: [(&str, &str); 5] = [
    ("MERGE_HEAD", "merge"),
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
];

impl Repository<'_> {
    /// Moves to a topic branch, and sets apart what is already there, or the agent's first
    /// `git add` would claim it. Changes to tracked files become the branch's first commit, under
    /// their author's name. Others' untracked files may be private, so they stay off the branch.
    pub fn begin(&self, request: TopicRequest, id: &str, notes: &mut Vec<String>) -> Result<Topic> {
        let (git_dir, status) = (self.git_dir()?, self.status()?);
        self.check_finished(&git_dir)?;
        ensure!(
            status.submodules.is_empty(),
            "a submodule has uncommitted changes: {}\ncommit or stash them first",
            named(&status.submodules)
        );
        let stage = || {
            self.scan(&git_dir.join("index"))?;
            self.stage(&git_dir, &["add", "--update"], notes)
        };
        let staged = status.tracked.then(stage).transpose().context(
            "the uncommitted changes cannot be set apart from the agent's work; \
             commit, ignore or remove them first",
        )?;
        let branch = self.move_to_topic(&request.branches, &status)?;
        if let Some(staged) = staged {
            let (author, index) = (Some(&*request.earlier_author), git_dir.join("index"));
            // The index may hold a version of a file that is nowhere else.
            let first =
                self.commit(&index, &format!("Staged changes from before run {id}"), author)?;
            let second = self.commit(&staged, &format!("Changes from before run {id}"), author)?;
            if_found(staged.persist(index))?;
            if first || second {
                let author = &request.earlier_author;
                notes.push(format!("uncommitted changes are now on {branch}, as by {author}"));
            }
        }
        let mut ignore_file = None;
        if !status.others_files.is_empty() {
            let copy = self.keep_copy(&git_dir, id, &request.earlier_author);
            let copy =
                copy.map_or("no copy could be kept".into(), |it| format!("a copy is in {it}"));
            notes.push(format!("untracked, and left so: {}; {copy}", named(&status.others_files)));
            ignore_file = Some(write_ignore_file(&git_dir, id, &status)?);
        }
        let base = status.branch.filter(|base| *base != branch).zip(status.commit);
        let author = without_date(&self.text(&["var", "GIT_AUTHOR_IDENT"])?);
        Ok(Topic { branch, author, branches: request.branches, base, ignore_file })
    }

    /// Commits what the run left. None if it left nothing.
    pub fn save(&self, topic: &Topic, id: &str, notes: &mut Vec<String>) -> Result<Option<Saved>> {
        if let Some((base, commit)) = &topic.base
            && self.text(&["rev-parse", &format!("refs/heads/{base}")]).ok().as_ref()
                != Some(commit)
        {
            notes.push(format!("{base} changed during the run; it was at {commit}"));
        }
        let git_dir = self.git_dir()?;
        // A git that was killed with the run leaves its lock behind.
        let lock = git_dir.join("index.lock");
        if lock.metadata().is_ok_and(|it| it.uid() == nix::unistd::getuid().as_raw()) {
            fs::remove_file(lock)?;
        }
        let status = self.status()?;
        let ignore_file = TempPath::try_from_path(write_ignore_file(&git_dir, id, &status)?)?;
        // A commit would conclude it, conflict markers and all.
        self.check_finished(&git_dir)?;
        if !status.submodules.is_empty() {
            notes.push(format!("kept, uncommitted, in a submodule: {}", named(&status.submodules)));
        }
        if !status.tracked && !status.own_files {
            return Ok(None);
        }
        let ignore = format!("core.excludesFile={}", ignore_file.display());
        let staged = self.stage(&git_dir, &["-c", &ignore, "add", "--all"], notes)?;
        let branch = self.move_to_topic(&topic.branches.for_leftovers(), &status)?;
        let committed =
            self.commit(&staged, &format!("Save what run {id} left uncommitted"), None)?;
        if_found(staged.persist(git_dir.join("index")))?;
        Ok(committed.then_some(Saved::Committed { branch }))
    }

    pub fn last_commits(&self) -> Vec<String> {
        let log =
            self.text(&["log", "-5", "--no-show-signature", "--format=%h %<(72,trunc)%s (%an)"]);
        let tidy = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
        log.unwrap_or_default().lines().map(tidy).collect()
    }

    fn check_finished(&self, git_dir: &Path) -> Result<()> {
        if let Some((_, what)) = UNFINISHED.iter().find(|(file, _)| git_dir.join(file).exists()) {
            bail!("a {what} is unfinished in {}\nfinish or abort it first", self.0.display());
        }
        Ok(())
    }

    /// Commits the whole tree to a ref that is no branch, in case the agent spoils a file.
    fn keep_copy(&self, git_dir: &Path, id: &str, author: &str) -> Result<String> {
        let staged = self.stage(git_dir, &["add", "--all"], &mut Vec::new())?;
        let tree = self.run(git(&["write-tree"]).env("GIT_INDEX_FILE", &staged))?;
        let (name, email) = author.trim_end_matches('>').split_once(" <").context("no identity")?;
        let mut commit = git(&["commit-tree", "-m", &format!("The tree before run {id}"), &tree]);
        let commit =
            self.run(commit.env("GIT_AUTHOR_NAME", name).env("GIT_AUTHOR_EMAIL", email))?;
        let name = format!("refs/provision/{id}");
        self.text(&["update-ref", &name, &commit]).map(|_| name)
    }

    fn move_to_topic(&self, branches: &Branches, status: &Changes) -> Result<String> {
        if let Some(current) = status.branch.as_ref().filter(|it| branches.is_topic(it)) {
            return Ok(current.clone());
        }
        let name = branches.new_name();
        // A branch that the profile names outright is used by one run after another.
        let exists = self.text(&["rev-parse", "--verify", &format!("refs/heads/{name}")]).is_ok();
        ensure!(
            !(exists && (status.tracked || status.own_files)),
            "the changes cannot be carried to {name}\nswitch to it first"
        );
        let how: &[&str] = if exists { &[&name, "--"] } else { &["-b", &name] };
        self.text(&[&["checkout", "--quiet"], how].concat())?;
        Ok(name)
    }

    /// Runs `add` on a copy of the index, and scans that. If the scan objects,
    /// the real one is as it was.
    fn stage(&self, git_dir: &Path, add: &[&str], notes: &mut Vec<String>) -> Result<TempPath> {
        let index = git_dir.join("index");
        let copy = tempfile::Builder::new().prefix("index-").tempfile_in(git_dir)?.into_temp_path();
        match if_found(index.metadata())? {
            Some(original) => {
                fs::copy(&index, &copy)?;
                // Git compares its index's time with each file's.
                fs::File::open(&copy)?.set_modified(original.modified()?)?;
            }
            None => fs::remove_file(&copy)?,
        }
        let mut add = git(&[add, &["--ignore-errors"]].concat());
        let output = self.output(add.env("GIT_INDEX_FILE", &copy))?;
        let said = String::from_utf8_lossy(&output.stderr);
        match output.status.code() {
            Some(0) => {}
            Some(1) => notes.push(format!("some files stay uncommitted:\n{}", said.trim())),
            _ => bail!("git add: {}", said.trim()),
        }
        self.scan(&copy).map(|()| copy)
    }

    fn scan(&self, index: &Path) -> Result<()> {
        let mut scan = Command::new(std::env::current_exe()?);
        let output = self.output(scan.args(["scan", "--staged"]).env("GIT_INDEX_FILE", index))?;
        let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(output.status.success(), "the secret scan stopped the commit\n{}", report.trim());
        Ok(())
    }

    /// Whether there was anything to commit.
    fn commit(&self, index: &Path, message: &str, author: Option<&str>) -> Result<bool> {
        let mut commit = git(&["commit", "--quiet", "--no-gpg-sign", "-m", message]);
        commit.args(author.map(|author| format!("--author={author}"))).env("GIT_INDEX_FILE", index);
        let output = self.output(&mut commit)?;
        match output.status.code() {
            Some(0) => Ok(true),
            Some(1) if output.stderr.is_empty() => Ok(false),
            _ => bail!("git commit: {}", String::from_utf8_lossy(&output.stderr).trim()),
        }
    }

    fn git_dir(&self) -> Result<PathBuf> {
        self.text(&["rev-parse", "--absolute-git-dir"]).map(PathBuf::from)
    }

    fn status(&self) -> Result<Changes> {
        Ok(Changes::parse(&self.bytes(&mut git(&STATUS))?, self.0))
    }

    fn text(&self, arguments: &[&str]) -> Result<String> {
        self.run(&mut git(arguments))
    }

    fn run(&self, git: &mut Command) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(git)?).trim_end().to_owned())
    }

    fn bytes(&self, git: &mut Command) -> Result<Vec<u8>> {
        let Output { status, stdout, stderr } = self.output(git)?;
        ensure!(status.success(), "git: {}", String::from_utf8_lossy(&stderr).trim());
        Ok(stdout)
    }

    fn output(&self, command: &mut Command) -> Result<Output> {
        let output = command.current_dir(self.0).stdin(Stdio::null()).output();
        output.with_context(|| format!("cannot run git in {}", self.0.display()))
    }
}

fn write_ignore_file(git_dir: &Path, id: &str, changes: &Changes) -> Result<PathBuf> {
    let file = git_dir.join(format!("provision-ignore-{id}"));
    fs::write(&file, changes.ignore_file())?;
    Ok(file)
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
    git.args(arguments);
    git
}

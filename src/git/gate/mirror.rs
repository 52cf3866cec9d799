//! The push user's copy of an upstream repository. It holds only what upstream has: an agent's
//! objects go to a scratch folder, so a refused secret is gone when the connection is.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::MIRRORS;
use super::upstream::{self, Reply};
use crate::git::output_of;
use crate::host::command::command;
use crate::host::files::if_found;

pub struct Mirror {
    pub url: String,
    pub folder: PathBuf,
}

impl Mirror {
    pub fn of(url: &str) -> Self {
        let name = &blake3::hash(url.as_bytes()).to_hex()[..32];
        Self { url: url.into(), folder: Path::new(MIRRORS).join(name).with_extension("git") }
    }

    pub fn git(&self) -> Command {
        let mut git = plain_git();
        git.env("GIT_DIR", &self.folder);
        git
    }

    /// Git with the objects in `scratch` too.
    pub fn git_with(&self, scratch: &Path) -> Command {
        let mut git = self.git();
        git.env("GIT_OBJECT_DIRECTORY", scratch);
        git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", self.folder.join("objects"));
        git
    }

    /// Brings the branches and tags up to date.
    pub fn sync(&self) -> Result<()> {
        let _lock = self.lock()?;
        if self.folder.exists() {
            let mut fetch = self.git();
            fetch.args([
                "fetch",
                "--progress",
                "--prune",
                "--no-write-fetch-head",
                "--no-auto-maintenance",
                "--",
                &self.url,
            ]);
            let reply = upstream::run(
                fetch.args(["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]),
            )?;
            if !is_damaged(&reply) {
                return reply.or_explain(&self.url).map(drop);
            }
            if_found(fs::remove_dir_all(&self.folder))?;
        }
        let mut clone = plain_git();
        clone
            .args(["clone", "--bare", "--progress", "--template=", "--", &self.url])
            .arg(&self.folder);
        upstream::run(&mut clone)?.or_explain(&self.url).map(drop)
    }

    /// Follows upstream's default branch, which a clone checks out.
    pub fn sync_head(&self) -> Result<()> {
        let mut list = self.git();
        list.args(["ls-remote", "--symref", "--", &self.url, "HEAD"]);
        let listed = upstream::run(&mut list)?.or_explain(&self.url)?.stdout;
        if let Some(branch) =
            listed.lines().find_map(|line| line.strip_prefix("ref: ")?.strip_suffix("\tHEAD"))
        {
            let _lock = self.lock()?;
            output_of(self.git().args(["symbolic-ref", "--", "HEAD", branch]))?;
        }
        Ok(())
    }

    /// Takes in what upstream has just accepted, so that the next sync need not fetch it back.
    pub fn adopt(&self, scratch: &Path, refspecs: &[String]) -> Result<()> {
        let _lock = self.lock()?;
        let mut git = self.git_with(scratch);
        git.args([
            "push",
            "--quiet",
            "--receive-pack=git -c core.hooksPath=/dev/null -c receive.autoGC=false receive-pack",
        ]);
        output_of(git.arg(&self.folder).args(refspecs)).map(drop)
    }

    /// Git's housekeeping is silent and can be long, so it waits until the agent has been served.
    pub fn tidy(&self) -> Result<()> {
        output_of(self.git().args(["gc", "--auto", "--quiet"])).map(drop)
    }

    fn lock(&self) -> Result<File> {
        let path = self.folder.with_extension("lock");
        let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
        lock.with_context(|| format!("cannot lock {}", path.display()))
    }
}

fn plain_git() -> Command {
    let mut git = command("git");
    git.envs(std::env::var_os("HOME").map(|home| ("HOME", home))).args(upstream::options());
    // Housekeeping left in the background would be ended with the unit.
    git.args(["-c", "core.hooksPath=/dev/null", "-c", "gc.autoDetach=false"]);
    git
}

/// What a power cut can leave. The mirror is only a cache, so it is then made anew.
fn is_damaged(reply: &Reply) -> bool {
    let signs =
        [".lock'", "corrupt", "bad object", "is empty", "not a git repository: '/var/cache"];
    !reply.succeeded
        && reply.messages.iter().any(|line| signs.iter().any(|sign| line.contains(sign)))
}

//! The gate's own push to upstream.
//!
//! A push begins with upstream listing its refs, and the gate needs that list before it can hear the
//! agent. So it begins the push first, and finishes it on the same connection once the agent's has
//! been judged. Upstream sees one push, as it would without the gate.

use std::fs;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::hook::{Request, Update, Verdict};
use super::mirror::{Mirror, Refs, parse_refs};
use super::remote::ssh_target;
use super::upstream::{self, Running};
use crate::git::output_of;
use crate::git::scan::redacted;
use crate::host::command::command;
use crate::host::text::shell_word;

/// A server may drop an idle connection, and after this long a second one is no noticeable cost.
const LONGEST_IDLE: Duration = Duration::from_secs(15);

pub struct Onward {
    url: String,
    connection: Connection,
}

enum Connection {
    /// Git's own helper, which speaks gitremote-helpers(7) and remembers the list.
    Http(Running),
    /// The list is kept in a file, for `git send-pack` to read before the rest.
    Ssh { ssh: Running, list: PathBuf, opened: Instant },
    /// Anything else that the push user's config turns a URL into. It costs a second connection.
    None,
}

impl Onward {
    pub fn open(mirror: &Mirror, scratch: &Path) -> Result<(Self, Refs)> {
        let rewritten =
            output_of(upstream::git().args(["ls-remote", "--get-url", "--", &mirror.url]))?;
        let url = String::from_utf8(rewritten)?.trim_end().to_owned();
        let (connection, refs) = if url.starts_with("http://") || url.starts_with("https://") {
            let mut helper =
                Running::start(mirror.git_with(scratch).args(["remote-http", &url, &url]))?;
            helper.say("list for-push\n");
            let list = helper.hear(&url, |list| list == b"\n" || list.ends_with(b"\n\n"))?;
            (Connection::Http(helper), parse_refs(String::from_utf8_lossy(&list).lines()))
        } else if let Some((login, path)) = ssh_target(&url) {
            let script = format!("exec {} -- \"$@\"", upstream::ssh());
            let receive = format!("git-receive-pack '{path}'");
            let mut ssh =
                Running::start(command("sh").args(["-c", &script, "ssh", &login, &receive]))?;
            let packets = ssh.hear(&url, |list| list.ends_with(b"\n0000"))?;
            let list = scratch.join("list");
            fs::write(&list, &packets)?;
            let refs =
                parse_refs(String::from_utf8_lossy(&packets).lines().flat_map(|it| it.get(4..)));
            (Connection::Ssh { ssh, list, opened: Instant::now() }, refs)
        } else {
            (Connection::None, mirror.ask_upstream()?.refs)
        };
        Ok((Self { url, connection }, refs))
    }

    /// It is never forced, so git refuses a rewrite even if upstream has just moved.
    pub fn push(self, mut git: Command, request: &Request) -> Result<Verdict> {
        let Request { updates, options } = request;
        let (refspecs, is_atomic) = (updates.iter().map(Update::refspec), updates.len() > 1);
        let mut reply = if let Connection::Http(mut helper) = self.connection {
            helper.say(&format!("option progress true\noption atomic {is_atomic}\n"));
            options.iter().for_each(|it| helper.say(&format!("option push-option {it}\n")));
            refspecs.for_each(|it| helper.say(&format!("push {it}\n")));
            helper.say("\n\n");
            helper.finish()?
        } else {
            git.args(["send-pack", "--helper-status", "--progress", "--thin"]);
            git.args(is_atomic.then_some("--atomic"));
            git.args(options.iter().map(|it| format!("--push-option={it}")));
            match &self.connection {
                Connection::Ssh { ssh, list, opened } if opened.elapsed() < LONGEST_IDLE => {
                    git.args([&format!("--receive-pack={}", joining(ssh, list)), "--", "/upstream"])
                }
                _ => git.args(["--", &self.url]),
            };
            upstream::run(git.args(refspecs))?
        };
        if !reply.stdout.contains(" refs/") {
            reply = reply.or_explain(&self.url)?;
        }
        let refusal = |update: &Update| {
            let mut rows = reply.stdout.lines().map(|row| row.splitn(3, ' ').collect::<Vec<_>>());
            match rows.find(|row| row.get(1) == Some(&&*update.name)).as_deref() {
                Some(["ok", ..]) => None,
                Some([_, _, reason]) => Some(redacted(reason)),
                _ => Some("no answer".into()),
            }
        };
        let messages = reply.messages.iter().filter_map(|line| line.strip_prefix("remote: "));
        Ok(Verdict {
            refusals: updates.iter().map(refusal).collect(),
            messages: messages.map(String::from).collect(),
        })
    }
}

/// Shell that stands in for upstream's receive-pack, by joining git to the open connection.
fn joining(ssh: &Running, list: &Path) -> String {
    let (input, output) = ssh.pipes();
    let [input, output] =
        [input, output].map(|it| format!("/proc/{}/fd/{}", std::process::id(), it.as_raw_fd()));
    let list = shell_word(&list.to_string_lossy());
    // Git adds a path at the end.
    format!("cat {list} {output} 2>/dev/null & exec cat >{input} #")
}

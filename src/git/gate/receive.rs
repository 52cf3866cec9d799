//! The gate's proc-receive hook: it judges a push, and says "ok" only once upstream has taken it.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::mirror::Mirror;
use super::rules::{self, Objection};
use super::{log, log_refusal, upstream};
use crate::git::scan::redacted;
use crate::git::settings::Settings;

/// The variable in which `serve` passes a [`Push`].
pub(super) const PUSH: &str = "PROVISION_PUSH";

#[derive(Serialize, Deserialize)]
pub(super) struct Push {
    pub agent: String,
    pub url: String,
    /// Where the agent's objects are.
    pub scratch: PathBuf,
}

pub(super) struct Update {
    pub old: String,
    pub new: String,
    pub name: String,
}

impl Push {
    pub fn git(&self) -> Command {
        Mirror::of(&self.url).git_with(&self.scratch)
    }

    fn describe(&self, update: &Update) -> String {
        format!("push of {} to {}", update.name.trim_start_matches("refs/heads/"), self.url)
    }
}

/// Speaks the protocol in githooks(5). If this fails at any point, git refuses every ref.
pub fn run() -> Result<()> {
    let push: Push =
        serde_json::from_str(&std::env::var(PUSH).context("only the gate runs this")?)?;
    read_packets()?;
    write_packets(["version=1".to_owned()])?;
    let parse = |line: &String| match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
        [old, new, name] => Ok(Update { old: old.into(), new: new.into(), name: name.into() }),
        _ => bail!("git sent a malformed command"),
    };
    let updates = read_packets()?.iter().map(parse).collect::<Result<Vec<_>>>()?;
    let refusals = decide(&push, &updates).unwrap_or_else(|error| {
        log(&format!("failed {}: push to {}: {error:#}", push.agent, push.url));
        tell(&format!("{error:#}"));
        vec![Some("the gate could not finish it".into()); updates.len()]
    });
    write_packets(updates.iter().zip(refusals).map(|(update, refusal)| match refusal {
        Some(reason) => format!("ng {} {reason}", update.name),
        None => format!("ok {}", update.name),
    }))
}

/// For each update, why it was refused. One objection stops them all.
fn decide(push: &Push, updates: &[Update]) -> Result<Vec<Option<String>>> {
    let settings = Settings::required()?;
    let objections = updates.iter().map(|update| rules::judge(push, update, &settings));
    let objections = objections.collect::<Result<Vec<_>>>()?;
    if objections.iter().all(Option::is_none) {
        return forward(push, updates);
    }
    let refuse = |(update, objection): (&Update, Option<Objection>)| {
        let Some(Objection { reason, advice }) = objection else {
            log(&format!("held back {}: {}", push.agent, push.describe(update)));
            return Some("held back with the rest; push it alone".into());
        };
        log_refusal(&push.agent, &format!("{}: {reason}", push.describe(update)));
        tell(&format!("refused {}: {reason}\n{advice}", redacted(&update.name)));
        Some(reason)
    };
    Ok(updates.iter().zip(objections).map(refuse).collect())
}

/// The onward push is never forced, so git refuses a rewrite even if upstream has just moved.
fn forward(push: &Push, updates: &[Update]) -> Result<Vec<Option<String>>> {
    let refspec = |update: &Update| format!("{}:{}", update.new, update.name);
    let mut git = push.git();
    git.args(["push", "--porcelain", "--progress", "--no-verify", "--no-follow-tags"]);
    git.args((updates.len() > 1).then_some("--atomic")).args(["--", &push.url]);
    let mut reply = upstream::run(git.args(updates.iter().map(refspec)))?;
    if reply.stdout.is_empty() {
        reply = reply.or_explain(&push.url)?;
    }
    for message in reply.messages.iter().filter_map(|line| line.strip_prefix("remote: ")) {
        eprintln!("{message}");
    }
    let outcome = |update: &Update| {
        let row = reply
            .stdout
            .lines()
            .find_map(|line| line.split_once(&format!("\t{}\t", refspec(update))));
        let Some((" " | "*" | "=", _)) = row else {
            let reason = format!(
                "upstream did not take it: {}",
                redacted(row.map_or("no answer", |row| row.1))
            );
            log_refusal(&push.agent, &format!("{}: {reason}", push.describe(update)));
            return Some(reason);
        };
        log(&format!(
            "allowed {}: {}: {}..{}",
            push.agent,
            push.describe(update),
            update.old,
            update.new
        ));
        None
    };
    if reply.succeeded {
        // It only saves time: the next sync would bring the same.
        _ = Mirror::of(&push.url)
            .adopt(&push.scratch, &updates.iter().map(refspec).collect::<Vec<_>>());
    }
    Ok(updates.iter().map(outcome).collect())
}

/// Git shows this to the agent.
fn tell(message: &str) {
    eprintln!("provision: {}", message.replace('\n', "\n  "));
}

/// Reads pkt-lines up to a flush.
fn read_packets() -> Result<Vec<String>> {
    let mut packets = Vec::new();
    loop {
        let mut length = [0; 4];
        io::stdin().read_exact(&mut length)?;
        let length = usize::from_str_radix(str::from_utf8(&length)?, 16)?;
        if length == 0 {
            return Ok(packets);
        }
        ensure!(length >= 4, "git sent a malformed packet");
        let mut packet = vec![0; length - 4];
        io::stdin().read_exact(&mut packet)?;
        packets.push(
            String::from_utf8(packet)
                .context("a ref's name is not UTF-8")?
                .trim_end_matches('\n')
                .into(),
        );
    }
}

fn write_packets(packets: impl IntoIterator<Item = String>) -> Result<()> {
    let mut out = io::stdout().lock();
    for packet in packets {
        writeln!(out, "{:04x}{packet}", packet.len() + 5)?;
    }
    write!(out, "0000")?;
    Ok(out.flush()?)
}

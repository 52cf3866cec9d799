//! Running git against upstream, with the push user's credentials and a limit on silence.

use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};

use super::KNOWN_HOSTS;
use super::remote::Server;
use crate::git::scan::redacted;
use crate::host::accounts::Account;

/// Git reports progress all through a transfer, so a large one is never cut short.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

pub struct Reply {
    pub succeeded: bool,
    pub stdout: String,
    /// Its standard error, less the progress meters.
    pub messages: Vec<String>,
}

/// The options that make git use the gate's credentials.
pub fn options() -> Vec<String> {
    // One login serves both the fetch and the push. The unit has its own /tmp, and ends the master.
    let ssh = format!(
        "core.sshCommand=ssh -o BatchMode=yes -o StrictHostKeyChecking=yes -o UpdateHostKeys=no \
         -o 'UserKnownHostsFile=~/.ssh/known_hosts {KNOWN_HOSTS}' \
         -o ControlMaster=auto -o ControlPath=/tmp/upstream -o ControlPersist=60"
    );
    // By itself, `store` erases a token the first time that upstream turns it down.
    let token = r#"credential.helper=!f() { test "$1" != get || git credential-store get; }; f"#;
    [&ssh, token].into_iter().flat_map(|setting| ["-c".into(), setting.into()]).collect()
}

/// Runs `git`, which is in a process group of its own, and ends that group if it falls silent.
pub fn run(git: &mut Command) -> Result<Reply> {
    git.env("GIT_TERMINAL_PROMPT", "0").stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = git.spawn().context("cannot run git")?;
    let (alive, signs) = mpsc::channel();
    let collect = |mut pipe: Box<dyn Read + Send>, alive: mpsc::Sender<()>| {
        std::thread::spawn(move || {
            let (mut all, mut buffer) = (Vec::new(), [0; 4096]);
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                all.extend(&buffer[..length]);
                _ = alive.send(());
            }
            String::from_utf8_lossy(&all).into_owned()
        })
    };
    let stdout = collect(Box::new(child.stdout.take().expect("it is piped")), alive.clone());
    let stderr = collect(Box::new(child.stderr.take().expect("it is piped")), alive);
    loop {
        match signs.recv_timeout(LONGEST_SILENCE) {
            Ok(()) => {}
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) => {
                kill_process_group(Pid::from_child(&child), Signal::TERM)?;
                child.wait()?;
                bail!(
                    "upstream timed out: it said nothing for {} seconds\nfetch later to see where it stands",
                    LONGEST_SILENCE.as_secs()
                );
            }
        }
    }
    let [stdout, stderr] = [stdout, stderr].map(|reader| reader.join().expect("it does not panic"));
    let lines =
        stderr.lines().filter(|line| !is_progress(line)).map(|line| redacted(line.trim_end()));
    let messages = lines.filter(|line| !["", "remote:"].contains(&line.as_str())).collect();
    Ok(Reply { succeeded: child.wait()?.success(), stdout, messages })
}

fn is_progress(line: &str) -> bool {
    let line = line.trim_start_matches("remote: ");
    let starts = ["Enumerating objects", "Delta compression", "Total ", "Cloning into"];
    line.contains("% (") || starts.iter().any(|start| line.starts_with(start))
}

impl Reply {
    /// Fails with what upstream said and, where the cause is the gate's set-up, how to mend it.
    pub fn or_explain(self, url: &str) -> Result<Self> {
        if self.succeeded {
            return Ok(self);
        }
        let said = self.messages[self.messages.len().saturating_sub(8)..].join("\n");
        let says = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
        let user =
            Account::with_uid(rustix::process::getuid().as_raw())?.context("no push user")?;
        let advice =
            if says(&["Host key verification", "could not read Username", "Authentication failed"])
            {
                format!("\nfor the owner: {}", Server::of(url).setup(&user.name))
            } else if says(&["Permission denied (publickey"]) {
                format!(
                    "\nfor the owner: give upstream the key in {}/.ssh/id_ed25519.pub",
                    user.home.display()
                )
            } else {
                String::new()
            };
        bail!("the gate could not use {}\n{said}{advice}", redacted(url))
    }
}

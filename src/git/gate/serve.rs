//! The push user's end of one connection, which systemd hands over as standard input and output.

use std::io::{self, BufRead, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::mirror::Mirror;
use super::receive::{PUSH, Push};
use super::{HOOKS, Request, Service, log, log_refusal, remote};
use crate::git::scan::redacted;
use crate::git::settings::Settings;

const LONGEST_REQUEST: u64 = 4096;
const LARGEST_PUSH: &str = "2g";

pub fn run() -> Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let admitted = admit(&socket);
    let refusal = admitted.as_ref().err().map(|error| format!("{error:#}"));
    writeln!(socket, "{}", serde_json::to_string(&refusal)?)?;
    let Ok((agent, service, mirror)) = admitted else { return Ok(()) };
    serve(agent, service, &mirror)?;
    // Otherwise the agent's git would wait for us to finish.
    _ = socket.shutdown(Shutdown::Both);
    mirror.tidy()
}

/// Who is asking for what, once that is allowed and the mirror is up to date.
fn admit(socket: &UnixStream) -> Result<(String, Service, Mirror)> {
    let uid = rustix::net::sockopt::socket_peercred(socket)?.uid.as_raw();
    socket.set_read_timeout(Some(Duration::from_secs(10)))?;
    let mut line = String::new();
    // The helper sends no more until it has our answer, so the buffer swallows nothing.
    io::stdin().lock().take(LONGEST_REQUEST).read_line(&mut line)?;
    socket.set_read_timeout(None)?;
    let Request { service, url } =
        serde_json::from_str(&line).context("the request is malformed")?;

    let settings = Settings::required().inspect_err(|error| log(&format!("failed: {error:#}")))?;
    let gate = settings.gate.as_ref().context("the profile has no push user")?;
    let Some(agent) = settings.agent(uid) else {
        log(&format!("refused uid {uid}: it is not an agent"));
        bail!("the push gate serves only agents\nuse the remote's own URL");
    };
    let name = &agent.name;
    let action =
        format!("{} {url}", if service == Service::Push { "push to" } else { "fetch from" });
    if !agent.may_push {
        log_refusal(name, &format!("{action}: needs `push: true` for this agent"));
        bail!(
            "{name} may not use the push gate\nthe owner can allow it with `push: true` under agents.{name}"
        );
    }
    if !gate.remotes.iter().any(|prefix| remote::covers(prefix, &url)) {
        log_refusal(name, &format!("{action}: not under push.remotes"));
        bail!(
            "{} is not a plain URL under push.remotes\nuse `git remote set-url` to name a repository under: {}",
            redacted(&url),
            gate.remotes.join(", ")
        );
    }
    let mirror = Mirror::of(&url);
    let synced = mirror
        .sync()
        .and_then(|()| if service == Service::Fetch { mirror.sync_head() } else { Ok(()) });
    synced.inspect_err(|error| log(&format!("failed {name}: {action}: {error:#}")))?;
    if service == Service::Fetch {
        log(&format!("allowed {name}: {action}"));
    }
    Ok((name.clone(), service, mirror))
}

fn serve(agent: String, service: Service, mirror: &Mirror) -> Result<()> {
    let scratch = tempfile::tempdir_in("/var/tmp")?;
    let mut git = mirror.git_with(scratch.path());
    let settings = match service {
        Service::Fetch => {
            git.env("GIT_PROTOCOL", "version=2");
            vec!["uploadpack.allowFilter=true".into()]
        }
        Service::Push => {
            let push = Push { agent, url: mirror.url.clone(), scratch: scratch.path().into() };
            git.env(PUSH, serde_json::to_string(&push)?);
            // Git leaves every ref to proc-receive, and refuses them all if that hook is missing.
            // A pre-receive hook that is missing lets everything through.
            vec![
                format!("core.hooksPath={HOOKS}"),
                "receive.procReceiveRefs=refs".into(),
                "receive.fsckObjects=true".into(),
                "receive.autoGC=false".into(),
                format!("receive.maxInputSize={LARGEST_PUSH}"),
            ]
        }
    };
    git.args(settings.iter().flat_map(|setting| ["-c", setting]));
    git.arg(if service == Service::Fetch { "upload-pack" } else { "receive-pack" })
        .arg(&mirror.folder);
    git.stdin(Stdio::inherit()).status().context("cannot run git")?;
    Ok(())
}

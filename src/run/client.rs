//! The caller's side of `run`, `canary` and `handoff`.

use std::io::{self, IsTerminal, Write};
use std::net::Shutdown;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::log::{Plain, plain_lines};
use super::messages::{Reply, Request, Start, Stream, Work};
use super::record::Handoff;
use super::{SUPERVISOR_SOCKET, wire};
use crate::profile::{self, Name, TimeLimit};

/// The word that the rules tell the model to begin with.
pub const CANARY: &str = "RULESLOADED";
/// Long enough for a local model on a CPU to read a tool's whole first request.
const CANARY_TIME: TimeLimit = TimeLimit(Duration::from_secs(600));
const LONGEST_CANARY_REPLY: usize = 1 << 20;

/// Shows a run until it ends, and returns its status.
pub fn run(start: Start) -> Result<u8> {
    // A command's output into a file or a pipe is data, and stays as it is.
    let is_command = matches!(start.work, Work::Command { .. });
    let filter = |is_terminal: bool| (is_terminal || !is_command).then(Plain::default);
    let mut filters = [io::stdout().is_terminal(), io::stderr().is_terminal()].map(filter);
    let (status, summary) = ask(&Request::Start(start), |stream, bytes| {
        let plain = filters[stream as usize].as_mut().map(|filter| filter.next(bytes));
        let bytes = plain.as_ref().map_or(bytes, String::as_bytes);
        match stream {
            Stream::Out => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
            Stream::Err => io::stderr().write_all(bytes),
        }
    })?;
    tell(&format!("\n{summary}"));
    Ok(status)
}

pub fn handoff(handoff: Handoff) -> Result<u8> {
    let (status, summary) = ask(&Request::Handoff(handoff), |_, _| Ok(()))?;
    println!("{summary}");
    Ok(status)
}

/// Whether the model's reply to a harmless task shows that the rules reached it.
pub fn canary(agent: Option<Name>) -> Result<bool> {
    let start = Start { agent, work: Work::Canary, timeout: Some(CANARY_TIME), detach: false };
    let mut outputs = [Vec::new(), Vec::new()];
    let (status, summary) = ask(&Request::Start(start), |stream, bytes| {
        let output = &mut outputs[stream as usize];
        output.extend(bytes.iter().take(LONGEST_CANARY_REPLY - output.len()));
        Ok(())
    })?;
    let [reply, errors] = outputs.map(|bytes| Plain::default().next(&bytes));
    if status != 0 {
        bail!("{summary}\n{}", errors.trim());
    }
    let sang = has_canary(&reply);
    if sang {
        println!("The rules reach the model: its reply begins with {CANARY}.");
    } else {
        println!(
            "No canary: the reply does not begin with {CANARY}. It was:\n\n{}\n",
            reply.trim()
        );
        println!("The rules did not reach the model, or it does not follow them.");
        println!("A context window too small for the tool's prompt is a common cause.");
    }
    Ok(sang)
}

/// Tools print notices and thinking before a reply, and models dress the word in Markdown.
fn has_canary(reply: &str) -> bool {
    reply.lines().any(|line| line.trim_start_matches([' ', '*', '#', '`', '_']).starts_with(CANARY))
}

/// Returns the status and the last words of the supervisor.
fn ask(
    request: &Request,
    mut show: impl FnMut(Stream, &[u8]) -> io::Result<()>,
) -> Result<(u8, String)> {
    // On a machine that is not set up, that is the thing to say.
    let socket = wire::connect(SUPERVISOR_SOCKET)
        .map_err(|error| profile::installed().err().unwrap_or(error))?;
    // A supervisor that refuses this caller does not read, and its reply says why.
    let _ = wire::send(&socket, request);

    let (mut signals, hang_up) =
        (signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?, socket.try_clone()?);
    std::thread::spawn(move || {
        // The first signal stops the run and waits for its summary; the second does not wait.
        signals.forever().next();
        let _ = hang_up.shutdown(Shutdown::Write);
        signals.forever().next();
        std::process::exit(130);
    });
    loop {
        let reply = wire::receive(&socket).context(
            "lost the launcher; for its log, run: sudo journalctl -eu 'provision-run@*'",
        )?;
        match reply {
            Reply::Refused(why) => bail!("{}", plain_lines(&why)),
            Reply::Started { id, banner } => {
                tell(&banner);
                if matches!(request, Request::Start(Start { detach: true, .. })) {
                    println!("{id}");
                    return Ok((0, format!("To watch it, run: provision runs follow {id}")));
                }
                tell("");
            }
            Reply::Output { stream, base64 } => {
                // Output that nobody takes, as after `| head`, stops the run as Ctrl-C does.
                if show(stream, &BASE64_STANDARD.decode(base64)?).is_err() {
                    let _ = socket.shutdown(Shutdown::Write);
                }
            }
            Reply::Ended { status, summary } => return Ok((status, summary)),
        }
    }
}

/// Unlike `eprintln!`, it does not panic once the terminal or the pipe has gone.
fn tell(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_canary_must_begin_a_line() {
        assert!(
            has_canary("RULESLOADED Hello.") && has_canary("a notice\n**RULESLOADED**\nHello.")
        );
        assert!(!has_canary("Hello.") && !has_canary("I will not say RULESLOADED."));
    }
}

//! The main process of an agent's unit, and the only part of a run that is root.
//!
//! It is root so that the agent cannot pause or kill it. It reads nothing from the socket: all
//! that it learns there is that the supervisor has hung up. When it exits, systemd kills the rest.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};

use super::edits::Watch;
use super::messages::Event;
use super::wire;
use crate::host::wall;

/// How long the tool has to end by itself once it is asked to.
const GRACE: Duration = Duration::from_secs(2);

pub fn keep(agent: &str) -> Result<()> {
    let socket = wire::accepted()?;
    let cgroup = std::fs::read_to_string("/proc/self/cgroup")?;
    wire::send(&socket, &Event::Entered { cgroup })?;
    let walls = super::account(agent).and_then(|account| wall::intact(account.uid));
    if let Err(error) = walls.context("the walls do not stand") {
        return wire::send(&socket, &Event::Refused(format!("{error:#}")));
    }

    // The worker tells the owner if this fails.
    let watch = Watch::start(agent).inspect_err(|error| eprintln!("cannot watch: {error:#}"));
    let watch = watch.ok().map(Arc::new);
    if let Some(watch) = watch.clone() {
        std::thread::spawn(move || watch.follow());
    }

    let mut worker = Command::new(std::env::current_exe()?);
    let mut worker = worker.args(["run-work", agent]).process_group(0).spawn()?;
    let (group, watched) = (Pid::from_child(&worker), socket.try_clone()?);
    std::thread::spawn(move || {
        wire::wait_for_hangup(&watched);
        let _ = kill_process_group(group, Signal::TERM);
        std::thread::sleep(GRACE);
        process::exit(0);
    });
    let status = worker.wait()?;
    watch.inspect(|watch| watch.catch_up());
    let as_a_shell_reports_it = status.code().or(status.signal().map(|signal| 128 + signal));
    wire::send(&socket, &Event::Exited(as_a_shell_reports_it.unwrap_or(1) as u8))
}

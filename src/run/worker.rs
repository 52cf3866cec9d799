//! The agent's side of a run: getting ready and becoming the tool, and afterwards saving its work.

use std::ffi::CString;
use std::fs;
use std::io::{self, Seek, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::unistd;

use super::launch::{self, Launch};
use super::messages::{Event, Job, Leftovers, Work, WrapUp};
use super::repository::Repository;
use super::worktree::{self, Saved};
use super::{edits, wire};
use crate::gateway::probe::model_answers;
use crate::host::accounts::Account;
use crate::host::files::if_found;
use crate::host::systemd::runtime_dir;
use crate::profile::{self, Limits};

/// It must not hold the word that the reply is checked for.
const CANARY_TASK: &str = "Say hello in one short sentence. Use no tools and change nothing.";

/// Returns only if the tool did not start, with the status to exit with.
pub fn work(agent: &str) -> Result<u8> {
    let agent = super::account(agent)?;
    // Root goes before anything is read.
    unistd::initgroups(&CString::new(&*agent.name)?, agent.gid.into())?;
    unistd::setgid(agent.gid.into())?;
    unistd::setuid(agent.uid.into())?;

    let socket = wire::accepted()?;
    let [out, err] = wire::receive_outputs(&socket)?;
    match prepare(&agent, wire::receive(&socket)?) {
        Ok((mut command, prepared)) => {
            wire::send(&socket, &prepared)?;
            let error = command.stdout(out).stderr(err).exec();
            Ok(launch::report_unstarted(&command, &error))
        }
        Err(error) => wire::send(&socket, &Event::Refused(format!("{error:#}"))).map(|()| 1),
    }
}

fn prepare(agent: &Account, job: Job) -> Result<(Command, Event)> {
    let launch = Launch::load(&agent.name)?;
    launch.check_files()?;
    let mut notes = Vec::new();
    match model_answers(&launch.model_url) {
        // An agent with no tool may have no use for a model.
        Err(error) if launch.task.is_empty() => notes.push(format!("{error:#}")),
        answer => answer?,
    }
    let profile = profile::installed()?;
    let settings = profile.agents.iter().find(|(name, _)| name.as_str() == agent.name);
    notes.extend(unenforced(&settings.context("the profile no longer names this agent")?.1.limits));

    let (dir, words, input) = match job.work {
        Work::Task { dir, text } => (dir, launch.task, task_input(&text)?),
        Work::Command { dir, words } => (dir, words, Stdio::null()),
        Work::Canary => {
            let empty = agent.home.join(".cache/provision-canary");
            fs::create_dir_all(&empty)?;
            (empty, launch.task, task_input(CANARY_TASK)?)
        }
    };
    std::env::set_current_dir(&dir)
        .with_context(|| format!("{} cannot enter {}", agent.name, dir.display()))?;
    let mut command = launch::agent_command(agent, &words)?;
    command.stdin(input).env("PWD", &dir).env("PROVISION_RUN", &job.id);
    let topic =
        job.topic.map(|request| worktree::begin(request, &job.id, &mut notes)).transpose()?;
    if let Some(topic) = &topic {
        command.env(edits::VARIABLE, std::env::join_paths(&topic.edits)?);
    }
    if let Some(file) = topic.as_ref().and_then(|topic| topic.ignore_file.as_ref()) {
        command.env("GIT_CONFIG_COUNT", "1").env("GIT_CONFIG_KEY_0", "core.excludesFile");
        command.env("GIT_CONFIG_VALUE_0", file);
    }
    Ok((command, Event::Prepared { topic: topic.map(Box::new), notes }))
}

/// A task goes in on standard input: in an argument, tools add quotes to it or refuse a lone word,
/// and every user of the machine could read it.
fn task_input(task: &str) -> Result<Stdio> {
    let mut file = tempfile::tempfile()?;
    // A leading slash would make it one of the tool's own commands, which the model never sees.
    let lead = if task.trim_start().starts_with('/') { "Task: " } else { "" };
    write!(file, "{lead}{task}")?;
    file.rewind()?;
    Ok(file.into())
}

/// Systemd passes over a limit in silence where the kernel has no controller for it.
fn unenforced(limits: &Limits) -> Vec<String> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let is_set = |controller: &str| {
        groups.lines().any(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => {
                Path::new(&format!("/sys/fs/cgroup{group}/{controller}.max")).exists()
            }
            [_, version_1, group] => version_1 == controller && group.contains("/provision-work-"),
            _ => false,
        })
    };
    [("memory", "memory", limits.memory.is_some()), ("task", "pids", limits.tasks.is_some())]
        .into_iter()
        .filter(|(_, controller, asked)| *asked && !is_set(controller))
        .map(|(what, controller, _)| {
            format!("the {what} limit is not enforced: this machine has no {controller} controller")
        })
        .collect()
}

/// Runs as the agent once every process of the run is gone.
pub fn wrap_up(agent: &str) -> Result<()> {
    let (agent, socket) = (super::account(agent)?, wire::accepted()?);
    // With no such message, the run never started.
    let Ok(WrapUp { id, repository, topic }) = wire::receive(&socket) else { return Ok(()) };
    let mut leftovers = Leftovers::default();
    let unsaved = |error| Some(Saved::Uncommitted { why: format!("{error:#}") });
    let containers = std::thread::scope(|scope| {
        let containers = scope.spawn(|| containers(&agent));
        match repository.as_deref().map(Repository::open) {
            Some(Ok(repository)) => {
                let save = |it| worktree::save(&repository, &it, &id, &mut leftovers.notes);
                leftovers.saved = topic.map_or(Ok(None), save).unwrap_or_else(unsaved);
                leftovers.commits = repository.last_commits();
            }
            Some(Err(error)) => leftovers.saved = unsaved(error),
            None => {}
        }
        containers.join().expect("listing does not panic")
    });
    match containers {
        Ok(containers) => leftovers.containers = containers,
        Err(error) => leftovers.notes.push(format!("cannot list containers: {error:#}")),
    }
    wire::send(&socket, &Event::WrappedUp(leftovers))
}

/// Containers belong to the agent's daemon and not to the run, so they are still there. The daemon
/// is asked directly, since its client takes as long to start as the rest of a run's ending.
fn containers(agent: &Account) -> Result<Vec<String>> {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Container {
        names: Vec<String>,
        image: String,
    }

    let socket = runtime_dir(agent.uid).join("docker.sock");
    let Some(mut daemon) = if_found(UnixStream::connect(socket))? else { return Ok(Vec::new()) };
    daemon.set_read_timeout(Some(Duration::from_secs(10)))?;
    daemon.write_all(b"GET /containers/json HTTP/1.0\r\n\r\n")?;
    let answer = io::read_to_string(daemon)?;
    let (_, body) = answer.split_once("\r\n\r\n").context("Docker gave no answer")?;
    let describe =
        |it: Container| format!("{} ({})", it.names.concat().trim_start_matches('/'), it.image);
    Ok(serde_json::from_str::<Vec<_>>(body)?.into_iter().map(describe).collect())
}

//! `provision run`, `runs`, `canary`, `handoff` and `restart`, and what their units and wrappers call.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};

use super::{FOUND_SOMETHING, show, show_json};
use crate::profile::{Name, TimeLimit, UnitName};
use crate::run::messages::{Start, Work};
use crate::run::record::Handoff;
use crate::run::{
    browser, client, commands, history, keeper, restart, soft_deny, supervisor, worker, worktree,
};

#[derive(Subcommand)]
pub enum Command {
    /// Run an agent's tool on a task, or any command, on a topic branch and within limits
    Run(RunArguments),
    /// List, follow and stop runs
    #[command(args_conflicts_with_subcommands = true)]
    Runs {
        #[command(subcommand)]
        action: Option<RunsAction>,
        /// List every run, not only the latest
        #[arg(long)]
        all: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Prove that an agent's rules reach the model
    Canary {
        /// Which agent [default: the only one]
        #[arg(long, value_name = "NAME")]
        agent: Option<Name>,
    },
    /// For the agent: stop this run, and leave an action for the owner
    Handoff {
        /// What needs doing
        #[arg(long, allow_hyphen_values = true)]
        action: String,
        /// Why you stopped
        #[arg(long, allow_hyphen_values = true)]
        why: String,
        /// What the owner should do next
        #[arg(long, allow_hyphen_values = true)]
        next: String,
        /// What you were doing [default: the task]
        #[arg(long, allow_hyphen_values = true)]
        doing: Option<String>,
    },
    /// For the agent: restart a unit that its profile lists
    Restart { unit: UnitName },

    #[command(hide = true)]
    RunSupervise,
    #[command(hide = true)]
    RunKeep { agent: String },
    #[command(hide = true)]
    RunWork { agent: String },
    #[command(hide = true)]
    RunWrapUp { agent: String },
    #[command(hide = true)]
    RunUnstage,
    #[command(hide = true)]
    RestartServe,
    #[command(hide = true)]
    WrapperEnter {
        agent: String,
        #[arg(last = true, required = true)]
        words: Vec<OsString>,
    },
    #[command(hide = true)]
    WrapperRun {
        browser: String,
        dir: PathBuf,
        #[arg(last = true, required = true)]
        words: Vec<OsString>,
    },
    #[command(hide = true)]
    BrowserServe { agent: u32, command: i32 },
    #[command(hide = true)]
    BrowserOpen { url: String },
    /// Succeeds if the tool call on standard input names a denied file
    #[command(hide = true)]
    SoftDeny {
        #[arg(long)]
        pattern: Vec<String>,
        fields: Vec<String>,
    },
}

#[derive(Args)]
#[command(
    override_usage = "provision run [OPTIONS] <DIR> <TASK>\n       provision run [OPTIONS] <DIR> -- <COMMAND>..."
)]
pub struct RunArguments {
    /// Which agent [default: the only one]
    #[arg(long, value_name = "NAME")]
    agent: Option<Name>,
    /// End the run after this long [default: the agent's limits.time, else 4h]
    #[arg(long, value_name = "TIME")]
    timeout: Option<TimeLimit>,
    /// Return once the run has started, and leave it running
    #[arg(long)]
    detach: bool,
    /// A folder in one of the agent's trees
    dir: PathBuf,
    /// What to do, in quotes
    #[arg(allow_hyphen_values = true, required_unless_present = "command", value_parser = task)]
    task: Option<String>,
    /// A command to run in place of the tool
    #[arg(last = true, conflicts_with = "task")]
    command: Vec<String>,
}

#[derive(Subcommand)]
pub enum RunsAction {
    /// Print a run's log as it grows
    Follow {
        /// [default: the latest]
        id: Option<String>,
    },
    /// End a run, saving its work
    Stop {
        /// [default: the only one that is running]
        id: Option<String>,
    },
}

/// A task may begin with a dash, as a list does, but a mistyped option is not a task.
fn task(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("the task is empty"),
        word if word.starts_with("--") && !word.contains(char::is_whitespace) => {
            Err("there is no such option")
        }
        _ => Ok(text.to_owned()),
    }
}

impl RunArguments {
    fn into_start(self) -> Result<Start> {
        let Self { agent, timeout, detach, dir, task, command } = self;
        let dir = std::path::absolute(dir)?;
        ensure!(dir.to_str().is_some(), "the name of {} is not UTF-8\nrename it", dir.display());
        let work = match task {
            Some(text) => Work::Task { dir, text },
            None => Work::Command { dir, words: command },
        };
        Ok(Start { agent, work, timeout, detach })
    }
}

pub fn run(command: Command) -> Result<ExitCode> {
    let done = |()| 0;
    let status = match command {
        Command::Run(arguments) => client::run(arguments.into_start()?),
        Command::Runs { action: None, all, json: true } => {
            show_json(&history::as_json(all)?).map(done)
        }
        Command::Runs { action: None, all, json: false } => show(&history::as_text(all)?).map(done),
        Command::Runs { action: Some(RunsAction::Follow { id }), .. } => {
            history::follow(id.as_deref())
        }
        Command::Runs { action: Some(RunsAction::Stop { id }), .. } => {
            show(&history::stop(id.as_deref())?).map(done)
        }
        Command::Canary { agent } => {
            client::canary(agent).map(|sang| if sang { 0 } else { FOUND_SOMETHING })
        }
        Command::Handoff { action, why, next, doing } => {
            client::handoff(Handoff { doing, action, why, next })
        }
        Command::Restart { unit } => restart::restart(&unit).map(|is_well| u8::from(!is_well)),
        Command::RunSupervise => supervisor::supervise().map(done),
        Command::RunKeep { agent } => keeper::keep(&agent).map(done),
        Command::RunWork { agent } => worker::work(&agent),
        Command::RunWrapUp { agent } => worker::wrap_up(&agent).map(done),
        Command::RunUnstage => worktree::unstage_owners_edits().map(done),
        Command::RestartServe => restart::serve().map(done),
        Command::WrapperEnter { agent, words } => commands::hand_to(&agent, &words),
        Command::WrapperRun { browser, dir, words } => commands::run_here(&browser, &dir, &words),
        Command::BrowserServe { agent, command } => browser::serve(agent, command).map(done),
        Command::BrowserOpen { url } => {
            browser::open(&url);
            Ok(0)
        }
        Command::SoftDeny { pattern, fields } => {
            soft_deny::call_is_denied(&pattern, &fields).map(|denied| u8::from(!denied))
        }
    };
    status.map(ExitCode::from)
}

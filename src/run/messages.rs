//! What the caller, the supervisor and the agent's unit say to each other.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::record::Handoff;
use super::worktree::{Saved, Topic, TopicRequest};
use crate::profile::{Name, TimeLimit};

/// From a caller to the supervisor.
#[derive(Debug, Deserialize, Serialize)]
pub enum Request {
    Start(Start),
    Handoff(Handoff),
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Start {
    pub agent: Option<Name>,
    pub work: Work,
    pub timeout: Option<TimeLimit>,
    pub detach: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    Task { dir: PathBuf, text: String },
    Command { dir: PathBuf, words: Vec<String> },
    Canary,
}

impl Work {
    pub fn dir_mut(&mut self) -> Option<&mut PathBuf> {
        match self {
            Self::Task { dir, .. } | Self::Command { dir, .. } => Some(dir),
            Self::Canary => None,
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Task { text, .. } => text.clone(),
            Self::Command { words, .. } => words.join(" "),
            Self::Canary => "canary".to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub enum Stream {
    Out,
    Err,
}

/// From the supervisor to the caller.
#[derive(Debug, Deserialize, Serialize)]
pub enum Reply {
    Refused(String),
    Started { id: String, banner: String },
    Output { stream: Stream, base64: String },
    Ended { status: u8, summary: String },
}

/// From the supervisor to the agent's unit. If the job starts, a [`WrapUp`] follows it.
#[derive(Debug, Deserialize, Serialize)]
pub struct Job {
    pub id: String,
    pub work: Work,
    /// None for a reader, and outside a repository.
    pub topic: Option<TopicRequest>,
}

/// It waits in the socket until every process of the run is gone, so the work is saved even if the
/// supervisor has died by then.
#[derive(Debug, Deserialize, Serialize)]
pub struct WrapUp {
    pub id: String,
    pub repository: Option<PathBuf>,
    pub topic: Option<Topic>,
}

/// From the agent's unit to the supervisor. Only the first is written before the agent could
/// interfere; the rest is shown, and decides nothing about what the agent may do.
#[derive(Debug, Deserialize, Serialize)]
pub enum Event {
    Entered { cgroup: String },
    Refused(String),
    Prepared { topic: Option<Box<Topic>>, notes: Vec<String> },
    Exited(u8),
    WrappedUp(Leftovers),
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Leftovers {
    pub saved: Option<Saved>,
    pub commits: Vec<String>,
    pub containers: Vec<String>,
    pub notes: Vec<String>,
}

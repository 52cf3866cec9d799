//! What is kept of each run, in a folder that only the owner can enter.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::iter::once;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use jiff::{Timestamp, ZonedDateTime};
use serde::{Deserialize, Serialize};

use super::messages::{Leftovers, Work};
use super::worktree::Topic;
use crate::host::files::{self, Perms};
use crate::profile::Name;

pub const RUNS: &str = "/var/log/provision-runs";
const FORMAT: u32 = 1;
const RECORD: &str = "run.json";
/// The record as it was at a handoff. Only the supervisor writes the other.
const HANDED_OFF: &str = "handoff.json";

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Record {
    pub format: u32,
    pub id: String,
    pub agent: Name,
    pub work: Work,
    pub place: Option<Place>,
    /// The runs that delegated this one, nearest first.
    pub parents: Vec<String>,
    pub started: Timestamp,
    pub deadline: Timestamp,
    pub supervisor: u32,
    /// What tells this run's processes from the agent's others.
    pub cgroup: Option<String>,
    pub topic: Option<Topic>,
    pub ended: Option<Timestamp>,
    pub ending: Option<Ending>,
    pub leftovers: Option<Leftovers>,
}

/// The working tree of a run, or its folder if that is in no repository.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Place {
    pub top: PathBuf,
    pub is_repository: bool,
    pub writes: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Exited(u8),
    TimedOut,
    Stopped,
    Blocked(Handoff),
    NotStarted(String),
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Handoff {
    pub doing: Option<String>,
    pub action: String,
    pub why: String,
    pub next: String,
}

impl Ending {
    pub fn status(&self) -> u8 {
        match self {
            Self::Exited(status) => *status,
            Self::NotStarted(_) => 1,
            Self::Blocked(_) => 5,
            Self::TimedOut => 124,
            Self::Stopped => 130,
        }
    }

    pub fn state(&self) -> &'static str {
        match self {
            Self::Exited(0) => "done",
            Self::Exited(_) => "failed",
            Self::NotStarted(_) => "not started",
            Self::Blocked(_) => "blocked",
            Self::TimedOut => "timed out",
            Self::Stopped => "stopped",
        }
    }
}

impl Record {
    /// Makes the folder of a run that starts now. The caller holds the lock on [`RUNS`].
    pub fn create(agent: Name, work: Work, deadline: Timestamp) -> Result<Self> {
        let now = ZonedDateTime::now();
        let second = now.strftime("%Y%m%d-%H%M%S").to_string();
        let mut names = once(second.clone()).chain((2..).map(|twin| format!("{second}-{twin}")));
        let id = names.find(|id| !Path::new(RUNS).join(id).exists()).expect("names never run out");
        files::make_private_dirs(&Path::new(RUNS).join(&id))
            .with_context(|| format!("cannot record a run in {RUNS}"))?;
        Ok(Self {
            format: FORMAT,
            id,
            agent,
            work,
            place: None,
            parents: Vec::new(),
            started: now.timestamp(),
            deadline,
            supervisor: std::process::id(),
            cgroup: None,
            topic: None,
            ended: None,
            ending: None,
            leftovers: None,
        })
    }

    pub fn load(id: &str) -> Result<Self> {
        // Asked first, since a supervisor saves the ending just before it goes.
        let is_over = !is_live(id);
        let mut record = Self::read(&Path::new(RUNS).join(id).join(RECORD))?;
        if is_over && record.ending.is_none() {
            record.ending = record.handed_off();
        }
        Ok(record)
    }

    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }

        let json = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let damaged = || format!("{} is damaged", path.display());
        let Header { format } = serde_json::from_slice(&json).with_context(damaged)?;
        ensure!(format == FORMAT, "{} is from a later release; upgrade to read it", path.display());
        serde_json::from_slice(&json).with_context(damaged)
    }

    pub fn save(&self) -> Result<()> {
        self.save_as(RECORD)
    }

    /// Left by the process that took the handoff, for the supervisor of this run.
    pub fn leave_handoff(&self, handoff: Handoff) -> Result<()> {
        Self { ending: Some(Ending::Blocked(handoff)), ..self.clone() }.save_as(HANDED_OFF)
    }

    pub fn handed_off(&self) -> Option<Ending> {
        Self::read(&self.file(HANDED_OFF)).ok()?.ending
    }

    fn save_as(&self, name: &str) -> Result<()> {
        files::replace(&self.file(name), &serde_json::to_vec_pretty(self)?, Perms::own(0o600))
            .with_context(|| format!("cannot write {}", self.file(name).display()))
    }

    pub fn log(&self) -> PathBuf {
        self.file("log")
    }

    fn file(&self, name: &str) -> PathBuf {
        Path::new(RUNS).join(&self.id).join(name)
    }

    /// A run with no ending and no supervisor was cut off, by a power cut for instance.
    pub fn state(&self) -> &'static str {
        match &self.ending {
            Some(ending) => ending.state(),
            None if is_live(&self.id) => "running",
            None => "interrupted",
        }
    }

    /// Asks the supervisor to end the run. It checks for a handoff first.
    pub fn stop(&self) -> Result<()> {
        ensure!(is_live(&self.id), "run {} is not running: it is {}", self.id, self.state());
        let supervisor = nix::unistd::Pid::from_raw(self.supervisor.try_into()?);
        Ok(nix::sys::signal::kill(supervisor, nix::sys::signal::SIGTERM)?)
    }
}

/// Marks a run as live. The mark is a lock, so it goes with its holder however that ends.
pub struct Live {
    path: PathBuf,
    _lock: File,
}

impl Live {
    pub fn mark(id: &str) -> Result<Self> {
        fs::create_dir_all(marks())?;
        let path = marks().join(id);
        let lock = File::create(&path)?;
        lock.lock()?;
        Ok(Self { path, _lock: lock })
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn marks() -> PathBuf {
    Path::new(RUNS).join(".live")
}

pub fn is_live(id: &str) -> bool {
    File::open(marks().join(id)).is_ok_and(|mark| mark.try_lock_shared().is_err())
}

/// The runs that have not ended, however long the history is.
pub fn running() -> Result<Vec<Record>> {
    let live = ids_in(&marks())?.into_iter().filter(|id| is_live(id));
    let records: Vec<_> = live.map(|id| Record::load(&id)).collect::<Result<_>>()?;
    Ok(records.into_iter().filter(|record| record.ending.is_none()).collect())
}

/// Every run's id, oldest first.
pub fn ids() -> Result<Vec<String>> {
    ids_in(Path::new(RUNS))
}

fn ids_in(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("only the owner can see runs, in {RUNS}"))?,
    };
    let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    let mut ids: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
    ids.sort();
    Ok(ids)
}

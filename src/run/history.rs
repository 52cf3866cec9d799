//! `provision runs`: listing, following and stopping.

use std::fs::File;
use std::io;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::record::{self, Record};
use super::summary;
use crate::host::text::printable;

const POLL: Duration = Duration::from_millis(100);
const RECENT: usize = 20;

/// The latest runs and any that are running, oldest first, and how many were left out.
fn listed(all: bool) -> Result<(Vec<Record>, usize)> {
    let ids = record::ids()?;
    let older = if all { 0 } else { ids.len().saturating_sub(RECENT) };
    let shown = ids.iter().enumerate().filter(|(index, id)| *index >= older || record::is_live(id));
    let load =
        |id: &str| Record::load(id).inspect_err(|error| eprintln!("warning: {error:#}")).ok();
    let mut runs: Vec<_> = shown.filter_map(|(_, id)| load(id)).collect();
    // Ids are in local time, which can go back.
    runs.sort_by_key(|run| run.started);
    Ok((runs, older))
}

pub fn as_json(all: bool) -> Result<Value> {
    let entry = |run: &Record| {
        json!({
            "id": run.id, "agent": run.agent, "state": run.state(), "work": run.work,
            "parent": run.parents.first(), "started": run.started, "ended": run.ended,
            "ending": run.ending, "branch": run.topic.as_ref().map(|topic| &topic.branch),
            "log": run.log(),
        })
    };
    Ok(json!({ "format": 1, "runs": listed(all)?.0.iter().map(entry).collect::<Vec<_>>() }))
}

pub fn as_text(all: bool) -> Result<String> {
    let (runs, left_out) = listed(all)?;
    let preface = match (runs.len(), left_out) {
        (0, _) => "No runs yet. Start one with: provision run DIR 'a task'\n",
        (_, 0) => "",
        _ => "For earlier runs, add --all.\n",
    };
    Ok(runs.iter().fold(preface.to_owned(), |text, run| text + &describe(run) + "\n"))
}

fn describe(run: &Record) -> String {
    let state = run.state();
    let end = run.ended.or((state == "running").then(Timestamp::now));
    let took = end.map(|end| summary::elapsed(run.started, end)).unwrap_or_default();
    let place =
        run.place.as_ref().map(|it| printable(&it.top.to_string_lossy())).unwrap_or_default();
    format!(
        "{}  {state}  {}  {took}  {place}\n  task        {}{}\n  log         {}",
        run.id,
        run.agent,
        summary::brief(&run.work.describe(), 60),
        summary::cause(run),
        run.log().display()
    )
}

/// Prints a run's log, and goes on as it grows. Returns the run's status.
pub fn follow(id: Option<&str>) -> Result<u8> {
    let run = find(id, record::ids()?.pop())?;
    let mut log = File::open(run.log())?;
    loop {
        let is_live = record::is_live(&run.id);
        io::copy(&mut log, &mut io::stdout())?;
        if !is_live {
            return Ok(Record::load(&run.id)?.ending.map_or(1, |ending| ending.status()));
        }
        std::thread::sleep(POLL);
    }
}

/// Stops a run, and waits until its work is saved. Returns how it ended.
pub fn stop(id: Option<&str>) -> Result<String> {
    let mut running = record::running()?;
    running.retain(|run| run.parents.is_empty());
    let ids: Vec<_> = running.into_iter().map(|run| run.id).collect();
    ensure!(id.is_some() || ids.len() < 2, "say which run to stop: {}", ids.join(", "));
    let run = find(id, ids.into_iter().next())?;
    run.stop()?;
    while Record::load(&run.id)?.state() == "running" {
        std::thread::sleep(POLL);
    }
    Ok(summary::notification(&Record::load(&run.id)?) + "\n")
}

fn find(asked: Option<&str>, default: Option<String>) -> Result<Record> {
    match asked.or(default.as_deref()) {
        Some(id) if record::ids()?.iter().any(|known| known == id) => Record::load(id),
        Some(id) => bail!("there is no run {}\nto list them, run: provision runs", printable(id)),
        None => bail!("there is no such run\nto list them, run: provision runs"),
    }
}

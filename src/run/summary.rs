//! What the owner is told about a run. Agents choose much of this text.

use jiff::{SignedDuration, Timestamp};
use textwrap::{WordSeparator, WordSplitter};

use super::log::plain_lines;
use super::record::{self, Ending, Handoff, Record};
use super::worktree::Saved;
use crate::host::accounts::Account;
use crate::host::refusals;
use crate::host::text::printable;
use crate::profile::Profile;

const MOST_REFUSALS: usize = 15;
/// What is left of 80 columns beside a label.
const VALUE_WIDTH: usize = 66;

/// Labelled lines. Every line of a value is indented, so none can pass for a label.
#[derive(Default)]
struct Table(String);

impl Table {
    fn row(&mut self, label: &str, value: &str) {
        let text = plain_lines(value);
        let options = textwrap::Options::new(VALUE_WIDTH)
            .break_words(false)
            .word_splitter(WordSplitter::NoHyphenation)
            .word_separator(WordSeparator::AsciiSpace);
        for (index, line) in
            text.lines().flat_map(|line| textwrap::wrap(line, &options)).enumerate()
        {
            let label = if index == 0 { label } else { "" };
            self.0.push_str(&format!("\n  {label:<11} {line}"));
        }
    }

    fn rows(&mut self, label: &str, values: &[String]) {
        self.row(label, &values.join("\n"));
    }
}

pub fn banner(run: &Record, notes: &[String]) -> String {
    let mut table = Table::default();
    match (&run.topic, &run.place) {
        (Some(topic), _) => table.row("branch", &topic.branch),
        (_, Some(place)) if !place.writes => {
            table.row("branch", "none: this agent only reads here")
        }
        (_, Some(_)) => {
            table.row("branch", "none, and no safety net: this folder is not a git repository")
        }
        _ => {}
    }
    notes.iter().for_each(|note| table.row("note", note));
    let limit = elapsed(run.started, run.deadline);
    format!("Run {} started as {}, for at most {limit}.{}", run.id, run.agent, table.0)
}

fn headline(run: &Record) -> String {
    let how = match &run.ending {
        Some(Ending::Exited(0)) => "is done".to_owned(),
        Some(Ending::Exited(status)) => format!("failed with status {status}"),
        Some(Ending::TimedOut) => "timed out: it reached its time limit".to_owned(),
        Some(Ending::Stopped) => "was stopped".to_owned(),
        Some(Ending::Blocked(_)) => "is blocked, and needs you".to_owned(),
        Some(Ending::NotStarted(_)) => "did not start".to_owned(),
        None => format!("is {}", run.state()),
    };
    format!("Run {} ({}) {how}", run.id, run.agent)
}

/// What the owner has to deal with, if the run ended in a handoff, a refusal or a power cut.
pub fn cause(run: &Record) -> String {
    let mut table = Table::default();
    match &run.ending {
        Some(Ending::Blocked(Handoff { doing, action, why, next })) => {
            table.row("doing", &doing.clone().unwrap_or_else(|| brief(&run.work.describe(), 200)));
            table.row("action", action);
            table.row("why", why);
            table.row("next", next);
        }
        Some(Ending::NotStarted(why)) => table.row("because", why),
        None if run.state() == "interrupted" && run.topic.is_some() => {
            table.row("next", "look for work that it left uncommitted: git status");
        }
        _ => {}
    }
    table.0
}

fn work_left(run: &Record, table: &mut Table) {
    let (Some(place), Some(topic)) = (&run.place, &run.topic) else { return };
    let kept = format!("not made; the work is kept, uncommitted, in {}", place.top.display());
    match run.leftovers.as_ref().map(|leftovers| &leftovers.saved) {
        Some(None) => table.row("branch", &topic.branch),
        Some(Some(Saved::Committed { branch })) => {
            table.row("branch", &format!("{branch}, with a safety-net commit of what was left"));
        }
        Some(Some(Saved::Uncommitted { why })) => {
            table.row("safety net", &format!("{kept}\n{why}"))
        }
        None => table.row("safety net", &kept),
    }
}

pub fn notification(run: &Record) -> String {
    let mut table = Table::default();
    table.row("task", &brief(&run.work.describe(), 100));
    work_left(run, &mut table);
    let text = format!("{}.{}{}", headline(run), table.0, cause(run));
    // It becomes one argument of a command.
    text.chars().take(4000).collect()
}

pub fn full(run: &Record, profile: &Profile, troubles: &[anyhow::Error]) -> String {
    let mut table = Table(cause(run));
    work_left(run, &mut table);
    if let Some(leftovers) = &run.leftovers {
        table.rows("commits", &leftovers.commits);
        table.rows("containers", &leftovers.containers);
        leftovers.notes.iter().for_each(|note| table.row("note", note));
    }
    if !matches!(run.ending, Some(Ending::NotStarted(_))) {
        match refused(run, profile) {
            Ok(refused) if refused.is_empty() => table.row("refused", "nothing"),
            Ok(refused) => table.rows("refused", &refused),
            Err(error) => table.row("refused", &format!("unknown: {error:#}")),
        }
    }
    troubles.iter().for_each(|trouble| table.row("warning", &format!("{trouble:#}")));
    table.row("log", &run.log().to_string_lossy());
    let took = elapsed(run.started, run.ended.unwrap_or_else(Timestamp::now));
    format!("{} ({took}).{}", headline(run), table.0)
}

fn refused(run: &Record, profile: &Profile) -> anyhow::Result<Vec<String>> {
    let push = profile.push.as_ref().map(|push| Account::named(&push.user)).transpose()?.flatten();
    let later = record::ids()?
        .into_iter()
        .filter(|id| *id > run.id)
        .filter_map(|id| Record::load(&id).ok());
    let delegates: Vec<_> =
        later.filter(|it| it.parents.contains(&run.id)).map(|it| it.agent).collect();
    let is_of_this_run =
        |agent: &str| delegates.iter().chain([&run.agent]).any(|it| it.as_str() == agent);
    let mut lines: Vec<_> = refusals::read(Some(run.started), push.map(|push| push.uid))?
        .into_iter()
        .filter(|tally| is_of_this_run(&tally.refusal.agent))
        .map(|it| {
            format!("{}: {} ({}x)", it.refusal.source.name(), printable(&it.refusal.what), it.count)
        })
        .collect();
    if lines.len() > MOST_REFUSALS {
        let more = lines.drain(MOST_REFUSALS..).count();
        lines.push(format!("and {more} more: provision denied"));
    }
    Ok(lines)
}

pub fn elapsed(from: Timestamp, to: Timestamp) -> String {
    format!("{:#}", SignedDuration::from_secs(to.duration_since(from).as_secs_f64().round() as i64))
}

/// The start of `text`, on one line.
pub fn brief(text: &str, length: usize) -> String {
    let line = printable(&text.split_whitespace().collect::<Vec<_>>().join(" "));
    match line.char_indices().nth(length) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line,
    }
}

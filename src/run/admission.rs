//! Who may start which run, and where.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use super::messages::{Start, Work};
use super::record::{self, Live, Place, RUNS, Record};
use super::worktree::Saved;
use crate::host::accounts::Account;
use crate::host::files::real_path;
use crate::host::view::agent_path;
use crate::profile::{Name, Profile};

const RUNS_LOOKED_BACK: usize = 100;

pub enum Caller {
    Owner,
    /// With the run that it calls from, if it does.
    Agent(Name, Option<Box<Record>>),
}

impl Caller {
    /// Asks the kernel, so nothing that the caller says can change the answer.
    pub fn of(socket: &UnixStream, profile: &Profile) -> Result<Self> {
        let peer = rustix::net::sockopt::socket_peercred(socket)?;
        if peer.uid.is_root() || peer.uid == rustix::process::getuid() {
            return Ok(Self::Owner);
        }
        let name = Account::with_uid(peer.uid.as_raw())?.map(|account| account.name);
        let agent = profile.agents.keys().find(|agent| Some(agent.as_str()) == name.as_deref());
        let agent = agent.context("only the owner and the agents may use the launcher")?;
        let cgroup = fs::read_to_string(format!("/proc/{}/cgroup", peer.pid.as_raw_nonzero()))?;
        let is_callers = |run: &Record| run.agent == *agent && run.cgroup.as_ref() == Some(&cgroup);
        Ok(Self::Agent(
            agent.clone(),
            record::running()?.into_iter().find(is_callers).map(Box::new),
        ))
    }
}

pub struct Admitted {
    pub record: Record,
    pub live: Live,
    /// Whose any uncommitted changes are, if not the owner's: the run whose lock this one shares.
    pub earlier_author: Option<String>,
    pub parents_edits: Vec<PathBuf>,
}

pub fn admit(mut start: Start, caller: Caller, profile: &Profile) -> Result<Admitted> {
    let agent = choose_agent(start.agent.as_ref(), &caller, profile)?;
    let settings = &profile.agents[&agent];
    ensure!(
        settings.tool.is_some() || matches!(start.work, Work::Command { .. }),
        "{agent} has no tool\nadd `tool: cline` (or opencode, claude, codex) to its profile and apply, \
         or name a command: provision run DIR -- COMMAND"
    );
    let after = |time| Timestamp::now().checked_add(time).context("the time limit is too long");
    let mut deadline = after(start.timeout.unwrap_or(settings.limits.time).0)?;
    let mut parents = Vec::new();
    if let Caller::Agent(_, parent) = caller {
        ensure!(!start.detach, "a delegated run cannot be detached: it ends with its caller");
        deadline = deadline.min(after(settings.limits.time.0)?);
        if let Some(parent) = parent {
            deadline = deadline.min(parent.deadline);
            parents = [vec![parent.id], parent.parents].concat();
        }
    }
    let place = start.work.dir_mut().map(|dir| locate(dir, &agent, profile)).transpose()?;
    // A command such as `git clone` belongs there, and its banner says what it goes without.
    if let (Work::Task { .. }, Some(place)) = (&start.work, &place) {
        check_holds_no_repository(place)?;
    }

    // Held until this run is marked live, so two cannot both find a tree free.
    let turn = File::open(RUNS)?;
    turn.lock()?;
    let mut writers = record::running()?;
    writers
        .retain(|run| run.place.as_ref().zip(place.as_ref()).is_some_and(|(a, b)| collide(a, b)));
    if let Some(other) = writers.iter().find(|run| !parents.contains(&run.id)) {
        bail!(
            "run {0} ({1}) is already writing in this working tree\n\
             wait for it, use another worktree, or stop it: provision runs stop {0}",
            other.id,
            other.agent
        );
    }
    let record = Record { place, parents, ..Record::create(agent, start.work, deadline)? };
    record.save()?;
    let live = Live::mark(&record.id)?;
    let nearest = writers.into_iter().max_by_key(|run| run.parents.len());
    let (parents_identity, parents_edits) =
        nearest.and_then(|run| run.topic).map(|it| (it.author, it.edits)).unzip();
    let earlier_author = parents_identity.or_else(|| unsure_author(record.place.as_ref()?));
    Ok(Admitted { record, live, earlier_author, parents_edits: parents_edits.unwrap_or_default() })
}

/// After a run that could not save its work, changes may be its or the owner's. Neither is named.
fn unsure_author(place: &Place) -> Option<String> {
    let recent = record::ids().ok()?.into_iter().rev().take(RUNS_LOOKED_BACK);
    let mut writers =
        recent.filter_map(|id| Record::load(&id).ok()).filter(|run| run.topic.is_some());
    let last = writers.find(|run| run.place.as_ref().is_some_and(|it| it.top == place.top))?;
    let saved =
        last.leftovers.is_some_and(|it| !matches!(it.saved, Some(Saved::Uncommitted { .. })));
    (!saved).then(|| format!("Run {} or the owner <unknown@localhost>", last.id))
}

fn choose_agent(asked: Option<&Name>, caller: &Caller, profile: &Profile) -> Result<Name> {
    let Caller::Agent(name, _) = caller else {
        return profile.choose_agent(asked.map(Name::as_str)).cloned();
    };
    let delegates = &profile.agents[name].delegates[..];
    let listed = delegates.iter().map(Name::as_str).collect::<Vec<_>>().join(", ");
    match (asked, delegates) {
        (_, []) => bail!("{name} has no delegates, so it may start no runs"),
        (Some(asked), _) if delegates.contains(asked) => Ok(asked.clone()),
        (Some(asked), _) => {
            bail!("{name} may not start runs as {asked}\nits delegates are: {listed}")
        }
        (None, [only]) => Ok(only.clone()),
        (None, _) => bail!("say which delegate, with --agent: {listed}"),
    }
}

/// Finds the working tree around `dir`, which becomes the path that the agent uses.
fn locate(dir: &mut PathBuf, agent: &Name, profile: &Profile) -> Result<Place> {
    let shared = || {
        let trees = profile.trees.iter();
        trees.filter(|(_, tree)| tree.writers().contains(agent) || tree.readers().contains(agent))
    };
    let home = super::owner(profile)?.home;
    let real = agent_path(&real_path(dir), &home);
    let mut as_seen = shared().map(|(root, tree)| (agent_path(root, &home), tree));
    // Whether the folder exists is told only about places that the agent could see for itself.
    let Some((root, tree)) = as_seen.find(|(root, _)| real.starts_with(root)) else {
        let roots: Vec<_> = shared().map(|(root, _)| root.as_str()).collect();
        let roots = if roots.is_empty() { "none".to_owned() } else { roots.join(", ") };
        bail!(
            "{} is in no tree that is shared with {agent}\nits trees are: {roots}",
            dir.display()
        );
    };
    ensure!(real.is_dir(), "{} is not a folder", dir.display());
    let mut folders = real.ancestors().take_while(|folder| folder.starts_with(&root));
    let repository = folders.find(|folder| is_repository(folder)).map(Path::to_owned);
    dir.clone_from(&real);
    Ok(Place {
        is_repository: repository.is_some(),
        top: repository.unwrap_or(real),
        writes: tree.writers().contains(agent),
    })
}

/// A tool that was started above repositories would work in them on main, with no safety net.
fn check_holds_no_repository(place: &Place) -> Result<()> {
    if !place.writes || place.is_repository {
        return Ok(());
    }
    let mut folders = VecDeque::from([place.top.clone()]);
    while let Some(folder) = folders.pop_front() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(kind) = entry.file_type() else { continue };
            ensure!(
                kind.is_file() || !is_repository(&entry.path()),
                "{} is not a repository, but holds some, and work there would have no topic branch\n\
                 name the one to work in, such as {}",
                place.top.display(),
                entry.path().display()
            );
            folders.extend(kind.is_dir().then(|| entry.path()));
        }
    }
    Ok(())
}

fn is_repository(folder: &Path) -> bool {
    folder.join(".git").exists()
}

/// A repository inside another is a working tree of its own, but a plain folder is all below it.
fn collide(a: &Place, b: &Place) -> bool {
    let holds =
        |outer: &Place, inner: &Place| !outer.is_repository && inner.top.starts_with(&outer.top);
    a.writes && b.writes && (a.top == b.top || holds(a, b) || holds(b, a))
}

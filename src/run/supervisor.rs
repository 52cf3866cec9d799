//! One run, from the owner's side: a unit of its own, so that it outlasts a login.

use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use jiff::Timestamp;
use signal_hook::consts::SIGTERM;

use super::admission::{self, Admitted, Caller};
use super::branch::Branches;
use super::log::Log;
use super::messages::{Event, Job, Reply, Request, Start, Stream, Work, WrapUp};
use super::record::{self, Ending, Record};
use super::relay::{Audience, Relay, Relaying};
use super::worktree::{TopicRequest, without_date};
use super::{notify, summary, wire};
use crate::host::command::{Run, command};
use crate::profile::{self, Profile};

const REQUEST_WAIT: Duration = Duration::from_secs(10);
/// How long a run that is ending lets its delegates save their own work first.
const DELEGATE_WAIT: Duration = Duration::from_secs(10);

/// Serves the one connection that systemd accepted.
pub fn supervise() -> Result<()> {
    let socket = wire::accepted()?;
    serve(&socket).or_else(|error| wire::send(&socket, &Reply::Refused(format!("{error:#}"))))
}

fn serve(socket: &UnixStream) -> Result<()> {
    let profile = profile::installed()?;
    let caller = Caller::of(socket, &profile)?;
    socket.set_read_timeout(Some(REQUEST_WAIT))?;
    match (wire::receive(socket)?, caller) {
        (Request::Start(start), caller) => run(start, caller, socket, &profile),
        (Request::Handoff(handoff), Caller::Agent(_, Some(run))) => {
            run.leave_handoff(handoff)?;
            let summary = "Handed off to the owner. This run ends now.".to_owned();
            let _ = wire::send(socket, &Reply::Ended { status: 0, summary });
            run.stop()
        }
        (Request::Handoff(_), _) => {
            bail!("there is no run to hand off: this is for an agent inside `provision run`")
        }
    }
}

enum News {
    Unit(Event),
    UnitGone,
    Stop,
}

fn run(start: Start, caller: Caller, socket: &UnixStream, profile: &Profile) -> Result<()> {
    let (sender, news) = mpsc::channel();
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM])?;
    report(&sender, move |_| {
        signals.forever().next();
        News::Stop
    });
    let detach = start.detach;
    let Admitted { record, live: _live, earlier_author, parents_edits } =
        admission::admit(start, caller, profile)?;
    if !detach {
        let socket = socket.try_clone()?;
        report(&sender, move |_| {
            wire::wait_for_hangup(&socket);
            News::Stop
        });
    }

    let audience = Audience::new(Log::create(&record.log())?, socket.try_clone()?);
    audience.note(&format!("task: {}", record.work.describe()));
    let mut run = Supervised { record, audience, detach, relaying: Vec::new() };
    let job = run.job(earlier_author, parents_edits, profile);
    let ending = job.and_then(|job| run.see_through(&job, &sender, &news));
    let ending = ending.unwrap_or_else(|error| Ending::NotStarted(format!("{error:#}")));
    run.conclude(ending, profile)
}

/// Runs `wait` on a thread, and sends what it returns. It may send other news on the way.
fn report(sender: &Sender<News>, wait: impl FnOnce(&Sender<News>) -> News + Send + 'static) {
    let sender = sender.clone();
    thread::spawn(move || sender.send(wait(&sender)).is_ok());
}

struct Supervised {
    record: Record,
    audience: Arc<Audience>,
    detach: bool,
    relaying: Vec<Relaying>,
}

impl Supervised {
    fn job(
        &self,
        earlier_author: Option<String>,
        parents_edits: Vec<PathBuf>,
        profile: &Profile,
    ) -> Result<Job> {
        let Record { id, work, place, .. } = &self.record;
        let topic = match place {
            Some(place) if place.writes && place.is_repository => Some(TopicRequest {
                repository: place.top.clone(),
                branches: Branches::new(profile, &work.describe(), id)?,
                earlier_author: earlier_author.map_or_else(|| owners_identity(profile), Ok)?,
                parents_edits,
            }),
            _ => None,
        };
        Ok(Job { id: id.clone(), work: work.clone(), topic })
    }

    /// Returns once the agent's unit is gone: systemd holds the socket open until then.
    fn see_through(
        &mut self,
        job: &Job,
        sender: &Sender<News>,
        news: &Receiver<News>,
    ) -> Result<Ending> {
        let unit = wire::connect(super::work_socket(&self.record.agent))?;
        let ((out, out_end), (err, err_end)) = (Relay::new(Stream::Out)?, Relay::new(Stream::Err)?);
        let mut waiting = vec![out, err];
        // A unit that refuses reads nothing, and its own message says more than a broken pipe.
        let _ = wire::send_outputs(&unit, [out_end.as_fd(), err_end.as_fd()]);
        drop((out_end, err_end));
        let events = unit.try_clone()?;
        report(sender, move |sender| {
            while let Ok(event) = wire::receive(&events) {
                let _ = sender.send(News::Unit(event));
            }
            News::UnitGone
        });

        let mut ending = None;
        loop {
            let left = self.record.deadline.duration_since(Timestamp::now());
            let left =
                if ending.is_some() { Duration::MAX } else { left.try_into().unwrap_or_default() };
            let cause = match news.recv_timeout(left) {
                Ok(News::Unit(Event::Entered { cgroup })) => {
                    // The job waits for this, so the agent's calls always find their run.
                    self.record.cgroup.get_or_insert(cgroup);
                    self.record.save()?;
                    let _ = wire::send(&unit, job);
                    continue;
                }
                Ok(News::Unit(Event::Prepared { topic, notes })) => {
                    self.record.topic = topic.map(|topic| *topic);
                    let _ = wire::send(&unit, &self.wrap_up());
                    self.record.save()?;
                    self.announce(&notes);
                    for relay in waiting.drain(..) {
                        self.relaying.push(relay.start(&self.audience)?);
                    }
                    continue;
                }
                Ok(News::Unit(Event::WrappedUp(leftovers))) => {
                    self.record.leftovers = Some(leftovers);
                    continue;
                }
                Ok(News::Unit(Event::Refused(why))) => Ending::NotStarted(why),
                Ok(News::Unit(Event::Exited(status))) => Ending::Exited(status),
                Ok(News::Stop) => Ending::Stopped,
                Err(RecvTimeoutError::Timeout) => Ending::TimedOut,
                Ok(News::UnitGone) | Err(RecvTimeoutError::Disconnected) => break,
            };
            if ending.is_none() {
                ending = Some(cause);
                self.stop_delegates();
                let _ = unit.shutdown(Shutdown::Write);
            }
        }
        match ending {
            Some(ending) => Ok(ending),
            // Its unit was stopped from outside, by a shutdown or an apply.
            None if waiting.is_empty() => Ok(Ending::Stopped),
            None => {
                bail!("its unit failed\nfor its log, run: sudo journalctl -eu 'provision-work-*'")
            }
        }
    }

    fn wrap_up(&self) -> WrapUp {
        let Record { id, place, topic, .. } = &self.record;
        let repository = place.as_ref().filter(|it| it.is_repository).map(|it| it.top.clone());
        WrapUp { id: id.clone(), repository, topic: topic.clone() }
    }

    fn announce(&self, notes: &[String]) {
        let banner = summary::banner(&self.record, notes);
        self.audience.note(&banner);
        self.audience.tell(&Reply::Started { id: self.record.id.clone(), banner });
        if self.detach {
            self.audience.dismiss_caller();
        }
    }

    /// They would end anyway once their callers are gone, but this run would then commit their work.
    fn stop_delegates(&self) {
        let mut delegates = record::running().unwrap_or_default();
        delegates.retain(|run| run.parents.first() == Some(&self.record.id) && run.stop().is_ok());
        let give_up = Instant::now() + DELEGATE_WAIT;
        let is_saving =
            |run: &Record| Record::load(&run.id).is_ok_and(|it| it.state() == "running");
        while self.record.topic.is_some()
            && delegates.iter().any(is_saving)
            && Instant::now() < give_up
        {
            thread::sleep(Duration::from_millis(20));
        }
    }

    fn conclude(mut self, ending: Ending, profile: &Profile) -> Result<()> {
        let now = Timestamp::now();
        let ending = match (self.record.handed_off(), ending) {
            (Some(blocked), _) => blocked,
            // A parent with the same deadline may have stopped this run a moment before it saw it.
            (_, Ending::Stopped) if now >= self.record.deadline => Ending::TimedOut,
            (_, ending) => ending,
        };
        let status = ending.status();
        (self.record.ending, self.record.ended) = (Some(ending), Some(now));
        let mut troubles = vec![self.record.save()];
        if !matches!(self.record.work, Work::Canary) {
            troubles.push(notify::notify(profile, &summary::notification(&self.record)));
        }
        troubles.extend(self.relaying.into_iter().map(|relaying| Ok(relaying.finish()?)));

        let troubles: Vec<_> = troubles.into_iter().filter_map(Result::err).collect();
        let summary = summary::full(&self.record, profile, &troubles);
        self.audience.note(&summary);
        self.audience.tell(&Reply::Ended { status, summary });
        self.audience.sync_log();
        Ok(())
    }
}

/// It is asked for outside any repository, where no agent has a say.
fn owners_identity(profile: &Profile) -> Result<String> {
    let owner = super::owner(profile)?;
    let identity = command("git").args(["var", "GIT_AUTHOR_IDENT"]).env("HOME", &owner.home).run();
    Ok(identity.map_or_else(|_| format!("{0} <{0}@localhost>", owner.name), |it| without_date(&it)))
}

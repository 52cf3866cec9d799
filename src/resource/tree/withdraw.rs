//! The walk that takes agents out of a folder. Unlike sharing, it goes everywhere, into private
//! folders too, and takes in links and sockets: a uid that is freed must own nothing.

use std::io;
use std::os::fd::AsFd;
use std::sync::Mutex;

use indicatif::ProgressBar;

use super::entry::{Entry, Folder};
use super::inspector::{Inspector, Judge, Verdict};
use super::links::Links;
use super::permissions::{Permissions, Shape};
use super::rule::{Level, Rule};
use super::side_log::Records;
use super::tally::Tally;
use super::trail::Trail;
use super::walk::{Sighting, Visitor, Walker};
use super::withdrawal::Withdrawal;

#[derive(Clone, Copy)]
pub struct Withdrawing<'a> {
    pub withdrawal: &'a Withdrawal,
    /// The rule that is being undone and its side log, if entries go back to how they were.
    pub restores: Option<(&'a Rule, &'a Records)>,
    /// Otherwise it only counts.
    pub writes: bool,
    /// Given if a file that has a name outside the folder must stay as it is.
    pub links: Option<&'a Mutex<Links>>,
}

impl Withdrawing<'_> {
    pub fn run(self, top: &Folder, progress: ProgressBar) -> Tally {
        let walker = Walker::new(self, progress);
        walker.walk(vec![(top.clone(), Trail::top())]);
        walker.finish().1.into_iter().map(|(_, tally)| tally).sum()
    }

    /// A record counts only if sharing would have made of it what is there now. Otherwise someone
    /// has changed the entry since, perhaps made it private, and their word stands.
    fn recorded(
        &self,
        tally: &mut Tally,
        entry: &Entry,
        found: &Permissions,
    ) -> Option<Permissions> {
        let (rule, records) = self.restores?;
        records.of(entry).next()?;
        let shared = |permissions| rule.shared(permissions, entry.level());
        let now = shared(found);
        let record = records.of(entry).find(|before| now.is_ok() && shared(before) == now);
        if record.is_none() {
            tally.altered.add(&entry.trail);
        }
        record.map(|before| self.withdrawal.applied_to(before))
    }

    fn withdraw(
        &self,
        tally: &mut Tally,
        entry: &Entry,
        verdict: &Verdict,
        folder: &Folder,
    ) -> io::Result<()> {
        let Verdict { found, wanted: Ok(Some(left)), .. } = verdict else { return Ok(()) };
        let is_linked = found.shape != Shape::Folder && entry.stat.stx_nlink > 1;
        let lacks_a_name = |links: &Mutex<Links>| {
            !links.lock().expect("no thread panics").completes(entry, folder)
        };
        if is_linked && self.links.is_some_and(lacks_a_name) {
            return Ok(());
        }
        let recorded = self.recorded(tally, entry, found);
        let left = recorded.as_ref().unwrap_or(left);
        if let (true, Some(file)) = (self.writes, entry.file()) {
            found.change(left, file.as_fd())?;
        }
        tally.count_change(&entry.trail, found, left);
        tally.note_repository(&entry.trail);
        Ok(())
    }
}

impl Judge for Withdrawing<'_> {
    fn judge(&self, found: Permissions, _: Level) -> Verdict {
        let left = Some(self.withdrawal.applied_to(&found)).filter(|left| *left != found);
        Verdict { found, wanted: Ok(left), needs_record: false, holds_for_any_acl: false }
    }

    fn writes(&self) -> bool {
        self.writes
    }
}

impl Visitor for Withdrawing<'_> {
    type Local = (Inspector, Tally);

    fn visit(&self, (inspector, tally): &mut Self::Local, sighting: Sighting) -> Option<Folder> {
        let inspected = inspector.inspect(&sighting, self);
        let (entry, verdict) =
            inspected.map_err(|error| tally.miss(&sighting.trail, error)).ok()?;
        let withdrawn = self.withdraw(tally, &entry, &verdict, sighting.folder);
        withdrawn.unwrap_or_else(|error| tally.miss(&entry.trail, error));
        (entry.shape() == Shape::Folder).then(|| entry.into_folder())
    }

    fn cannot_list(&self, (_, tally): &mut Self::Local, folder: &Trail, error: io::Error) {
        tally.miss(folder, error);
    }
}

//! The walk that takes agents out of a folder. Unlike sharing, it goes everywhere, into private
//! folders too, and takes in links and sockets: a uid that is freed must own nothing.

use std::io;
use std::os::fd::AsFd;
use std::sync::Mutex;

use indicatif::ProgressBar;
use rustix::fs::FileType;

use super::entry::{Entry, Folder, Reading};
use super::links::Links;
use super::permissions::{Permissions, Shape};
use super::rule::Rule;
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
        walker.finish().1.into_iter().sum()
    }

    /// A record counts only if sharing would have made of it what is there now. Otherwise someone
    /// has changed the entry since, perhaps made it private, and their word stands.
    fn recorded(
        &self,
        tally: &mut Tally,
        entry: &Entry,
        found: &Permissions,
    ) -> Option<&Permissions> {
        let (rule, records) = self.restores?;
        records.of(entry).next()?;
        let shared = |permissions| rule.shared(permissions, entry.level());
        let now = shared(found);
        let record = records.of(entry).find(|before| now.is_ok() && shared(before) == now);
        if record.is_none() && self.withdrawal.applied_to(found) != *found {
            tally.altered.add(&entry.trail);
        }
        record
    }

    fn withdraw(&self, tally: &mut Tally, entry: &Entry, folder: &Folder) -> io::Result<()> {
        let mut reading = Reading::default();
        entry.read_into(&mut reading)?;
        let found = reading.parse()?;
        let left =
            self.withdrawal.applied_to(self.recorded(tally, entry, &found).unwrap_or(&found));
        let is_linked = found.shape != Shape::Folder && entry.stat.stx_nlink > 1;
        let lacks_a_name = |links: &Mutex<Links>| {
            !links.lock().expect("no thread panics").completes(entry, folder)
        };
        if left == found || is_linked && self.links.is_some_and(lacks_a_name) {
            return Ok(());
        }
        if let (true, Some(file)) = (self.writes, entry.file()) {
            found.change(&left, file.as_fd())?;
        }
        tally.changed.add(&entry.trail);
        tally.changed_folders += usize::from(found.shape == Shape::Folder);
        tally.handed_over += usize::from(found.uid != left.uid);
        Ok(())
    }
}

impl Visitor for Withdrawing<'_> {
    type Local = Tally;

    fn visit(&self, tally: &mut Tally, sighting: Sighting) -> Option<Folder> {
        let Sighting { folder, trail, listed_as, .. } = sighting;
        let shape = match listed_as {
            FileType::Unknown => Entry::glance(folder, trail.clone()).map(|entry| entry.shape()),
            known => Ok(known.into()),
        };
        let opened = shape.and_then(|shape| Entry::open(folder, trail.clone(), shape));
        let entry = opened.map_err(|error| tally.miss(&trail, error.into())).ok()?;
        self.withdraw(tally, &entry, folder).unwrap_or_else(|error| tally.miss(&trail, error));
        (entry.shape() == Shape::Folder).then(|| entry.into_folder())
    }

    fn cannot_list(&self, tally: &mut Tally, folder: &Trail, error: io::Error) {
        tally.miss(folder, error);
    }
}

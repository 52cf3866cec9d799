//! One run's journal: a line of JSON for each thing, synced before the thing is done.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Change;
use crate::host::files::{self, if_found};
use crate::resource::Reload;

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Apply { profile: String },
    Undo { applies: Vec<u32> },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Begin {
        format: u32,
        time: Timestamp,
        purpose: Purpose,
    },
    /// Written ahead of the change.
    Step(Box<Change>),
    Done(String),
    Failed(String),
    Reloaded(Reload),
    Forgot(String),
    End,
}

fn file_in(folder: &Path) -> PathBuf {
    folder.join("journal.jsonl")
}

/// The lines that were written whole. A power cut can tear only the last, and what a torn line
/// announced had not begun.
fn whole_lines(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1)]
}

pub fn read(folder: &Path) -> Result<Vec<Record>> {
    let path = file_in(folder);
    let bytes = if_found(std::fs::read(&path))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let mut records = Vec::new();
    for record in
        serde_json::Deserializer::from_slice(whole_lines(&bytes.unwrap_or_default())).into_iter()
    {
        let record = record.with_context(|| {
            format!(
                "{} is damaged\nrestore it from a backup, or move its folder away",
                path.display()
            )
        })?;
        if let Record::Begin { format: newer @ 2.., .. } = record {
            bail!(
                "{} has format {newer}, from a newer provision\nupgrade provision",
                path.display()
            );
        }
        records.push(record);
    }
    Ok(records)
}

pub struct Journal {
    file: File,
    path: PathBuf,
}

impl Journal {
    /// Opens the journal in `folder`, new or left unfinished, to add to it.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = file_in(folder);
        let open = || {
            files::make_private_dirs(folder)?;
            let file = OpenOptions::new().create(true).append(true).mode(0o600).open(&path)?;
            file.set_len(whole_lines(&std::fs::read(&path)?).len() as u64)?;
            File::open(folder)?.sync_all()?;
            std::io::Result::Ok(file)
        };
        let file =
            open().with_context(|| format!("cannot write the journal {}", path.display()))?;
        Ok(Self { file, path })
    }

    /// Adds a record that is on disk when this returns, along with all before it.
    pub fn commit(&mut self, record: &Record) -> Result<()> {
        self.add(record)?;
        Ok(self.file.sync_data()?)
    }

    /// Adds a record whose loss would only cause harmless work to be repeated.
    pub fn add(&mut self, record: &Record) -> Result<()> {
        let line = serde_json::to_string(record)? + "\n";
        let whole = self.file.metadata()?.len();
        // On a full disk, half a line must not stay for the next record to be joined to.
        let written =
            self.file.write_all(line.as_bytes()).inspect_err(|_| _ = self.file.set_len(whole));
        written.with_context(|| format!("cannot write the journal {}", self.path.display()))
    }
}

//! Scanning files and folders on disk.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{Finding, Scanner};

/// What was found, and what could not be read.
pub type Outcome = Result<Finding, (PathBuf, io::Error)>;

/// Scans `path` and all below it, in order of name. Links, and `.git`, are followed only if named.
pub fn scan(scanner: &Scanner, path: &Path) -> Vec<Outcome> {
    visit(scanner, path, path.is_dir())
}

fn visit(scanner: &Scanner, path: &Path, is_dir: bool) -> Vec<Outcome> {
    let visited = if is_dir { folder(scanner, path) } else { file(scanner, path) };
    visited.unwrap_or_else(|error| vec![Err((path.into(), error))])
}

fn file(scanner: &Scanner, path: &Path) -> io::Result<Vec<Outcome>> {
    let name = path.strip_prefix(".").unwrap_or(path).to_string_lossy();
    Ok(scanner.scan(&name, File::open(path)?)?.into_iter().map(Ok).collect())
}

fn folder(scanner: &Scanner, path: &Path) -> io::Result<Vec<Outcome>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        if (kind.is_dir() || kind.is_file()) && entry.file_name() != ".git" {
            entries.push((entry.path(), kind.is_dir()));
        }
    }
    entries.sort();
    Ok(entries.par_iter().flat_map_iter(|(path, is_dir)| visit(scanner, path, *is_dir)).collect())
}

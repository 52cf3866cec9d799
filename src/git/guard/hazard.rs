//! What a repository would make git run.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::ordinary;
use super::repository::{Entry, Repository};
use crate::git::hooks::is_hook;
use crate::git::scan::redacted;
use crate::git::settings::Settings;
use crate::host::text::count;

/// Hook managers take their commands from these, at the top of the work tree.
const MANAGERS_FILES: &[&str] = &[
    ".pre-commit-config.yaml",
    "lefthook.yml",
    "lefthook.yaml",
    ".lefthook.yml",
    "lefthook-local.yml",
];
/// How much of a script is kept to be shown.
const SHOWN_BYTES: u64 = 64 << 10;
const LARGEST_SCRIPT: u64 = 256 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hazard {
    /// The script, or the config file that holds the setting.
    pub file: PathBuf,
    pub kind: Kind,
    /// Covers all that the owner would be accepting.
    pub digest: String,
    /// The setting's value or the script's start. It may hold a secret, so it is never stored.
    #[serde(skip)]
    text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Setting {
        key: String,
    },
    /// A hook, or a file beside one that it may read its commands from.
    Script,
    /// A file in the work tree that tells a hook manager what to run. By itself it runs nothing.
    ManagerFile,
    /// An `exec` line of a rebase that is under way.
    RebaseStep,
}

impl Hazard {
    fn new(file: &Path, kind: Kind, identity: &[&[u8]], text: String) -> Self {
        Self {
            file: file.into(),
            kind,
            digest: blake3::hash(&identity.join(&0)).to_hex().to_string(),
            text,
        }
    }

    /// `copied` is the file that the setting makes git copy, if any. Once that is accepted, it may
    /// not be swapped for a link to another.
    pub(super) fn setting(Entry { file, key, value, .. }: &Entry, copied: &Path) -> Self {
        let identity =
            [b"setting", key.as_bytes(), value.as_bytes(), copied.as_os_str().as_encoded_bytes()];
        Self::new(file, Kind::Setting { key: key.clone() }, &identity, value.clone())
    }

    pub(super) fn key(&self) -> Option<&str> {
        let Kind::Setting { key } = &self.kind else { return None };
        Some(key)
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }
}

/// Everything in `repository` that names or holds a command.
pub fn all(repository: &Repository, settings: &Settings) -> Result<Vec<Hazard>> {
    // A submodule's config points back at its own work tree.
    let stays_shared =
        |entry: &Entry| entry.key == "core.worktree" && settings.shares(repository.top());
    let is_ours =
        |entry: &Entry| entry.key == "core.hookspath" && Path::new(&entry.value) == settings.hooks;
    let mut hazards = Vec::new();
    for entry in repository.config.iter().filter(|entry| entry.is_repositorys()) {
        let Entry { key, value, .. } = entry;
        let named = repository.top().join(value);
        let copied = ordinary::copies_file(key).then(|| named.canonicalize().unwrap_or_default());
        let copies_shared = copied.as_ref() == Some(&named)
            && settings.shares(&named)
            && !value.starts_with(['~', '%']);
        if !ordinary::is_setting(key, value)
            && !stays_shared(entry)
            && !is_ours(entry)
            && !copies_shared
        {
            hazards.push(Hazard::setting(entry, &copied.unwrap_or_default()));
        }
    }

    let mut folders = vec![repository.common_dir.join("hooks")];
    for entry in repository.config.iter().filter(|entry| entry.key == "core.hookspath") {
        let folder = repository.top().join(&entry.value);
        // The owner's own folder of hooks, and ours, are out of an agent's reach.
        let is_open = Path::new(&entry.value).is_relative()
            || entry.is_repositorys()
            || settings.shares(&folder);
        if is_open && !is_ours(entry) && !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    let mut scripts = Vec::new();
    for folder in &folders {
        scripts.extend(scripts_in(folder)?);
    }
    if !scripts.is_empty() {
        for name in MANAGERS_FILES {
            scripts.extend(read_script(&repository.top().join(name), Kind::ManagerFile)?);
        }
    }
    hazards.extend(scripts);

    let todo = repository.git_dir.join("rebase-merge/git-rebase-todo");
    if let Some(file) = open_regular(&todo)? {
        let steps =
            io::read_to_string(file.take(LARGEST_SCRIPT)).unwrap_or_else(|_| "exec ?".into());
        let runs = |step: &&str| matches!(step.split_whitespace().next(), Some("exec" | "x"));
        let hazard = |step: &str| {
            Hazard::new(&todo, Kind::RebaseStep, &[b"rebase", step.as_bytes()], step.into())
        };
        hazards.extend(steps.lines().filter(runs).map(hazard));
    }
    Ok(hazards)
}

/// A hook may read any file beside it, so all count as soon as one is a hook that would run.
fn scripts_in(folder: &Path) -> Result<Vec<Hazard>> {
    let is_live = |path: &&PathBuf| {
        is_hook(&name_of(path))
            && fs::metadata(path).is_ok_and(|it| it.permissions().mode() & 0o111 != 0)
    };
    let mut paths = list(folder)?;
    if !paths.iter().any(|path| is_live(&path)) {
        return Ok(Vec::new());
    }
    // Husky's hooks, in `_`, only hand over to the real ones in the folder above.
    if let Some(above) = folder.parent().filter(|_| folder.ends_with("_")) {
        paths.extend(list(above)?);
    }
    for part in paths.clone().iter().filter(|path| name_of(path).ends_with(".d")) {
        paths.extend(list(part)?);
    }
    let mut scripts = Vec::new();
    for path in &paths {
        scripts.extend(read_script(path, Kind::Script)?);
    }
    scripts.retain(|script| !ordinary::is_lfs_hook(&name_of(&script.file), &script.text));
    if !scripts.iter().any(|script| is_live(&&script.file)) {
        scripts.clear();
    }
    Ok(scripts)
}

/// A folder that can be entered but not listed could hide a hook, so that is an error.
fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let listed =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = listed.with_context(|| format!("cannot list {}", shown(folder)))?;
    paths.retain(|path| !name_of(path).ends_with(".sample"));
    paths.sort();
    Ok(paths)
}

fn read_script(path: &Path, kind: Kind) -> Result<Option<Hazard>> {
    let Some(file) = open_regular(path)? else { return Ok(None) };
    let (mut start, mut hasher) = (Vec::new(), blake3::Hasher::new());
    (&file).take(SHOWN_BYTES).read_to_end(&mut start)?;
    hasher.update(&start);
    let mut text = String::from_utf8_lossy(&start).into_owned();
    if start.len() as u64 == SHOWN_BYTES {
        hasher.update_reader(file.take(LARGEST_SCRIPT))?;
        anyhow::ensure!(hasher.count() < LARGEST_SCRIPT, "{} is too large for a hook", shown(path));
        text.push_str("\n(the file goes on)");
    }
    let (name, content) = (name_of(path), hasher.finalize());
    Ok(Some(Hazard::new(path, kind, &[b"script", name.as_bytes(), content.as_bytes()], text)))
}

/// Nothing else can be run, and a pipe must not make us wait.
fn open_regular(path: &Path) -> Result<Option<File>> {
    if !path.is_file() {
        return Ok(None);
    }
    let opened = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path);
    opened.map(Some).with_context(|| format!("cannot read {}", shown(path)))
}

fn name_of(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

pub(super) fn shown(path: &Path) -> String {
    redacted(&path.to_string_lossy())
}

/// The hazards with what each would run, for a terminal. Scripts that are alike are shown once.
pub fn describe(hazards: &[Hazard], top: &Path, most_lines: usize) -> String {
    let place = |hazard: &Hazard| shown(hazard.file.strip_prefix(top).unwrap_or(&hazard.file));
    let is_alike =
        |a: &Hazard, b: &Hazard| a.kind == Kind::Script && b.kind == a.kind && a.text == b.text;
    let mut lines = Vec::new();
    for (index, hazard) in hazards.iter().enumerate() {
        if let Kind::Setting { key } = &hazard.kind {
            lines.push(format!(
                "  {}: {} = {}",
                place(hazard),
                redacted(key),
                redacted(&hazard.text)
            ));
        } else if !hazards[..index].iter().any(|earlier| is_alike(earlier, hazard)) {
            let alike = hazards[index + 1..].iter().filter(|later| is_alike(hazard, later));
            let names: String =
                alike.map(|later| format!(", {}", redacted(&name_of(&later.file)))).collect();
            lines.push(format!("  {}{names}:", place(hazard)));
            let text = if hazard.text.contains('\0') { "(a binary file)" } else { &hazard.text };
            let body: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
            lines.extend(
                body.iter().take(most_lines).map(|line| format!("    | {}", redacted(line))),
            );
            if body.len() > most_lines {
                lines.push(format!("    and {} more", count(body.len() - most_lines, "line")));
            }
        }
    }
    lines.join("\n")
}

impl PartialEq for Hazard {
    fn eq(&self, other: &Self) -> bool {
        self.file == other.file && self.digest == other.digest
    }
}

impl Eq for Hazard {}

/// Names it without its value, which may be a secret.
impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.kind {
            Kind::Setting { key } => write!(f, "{} in {}", redacted(key), shown(&self.file)),
            _ => f.write_str(&shown(&self.file)),
        }
    }
}

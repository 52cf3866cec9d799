//! What an agent may push.

use std::collections::HashSet;
use std::io::Read;

use anyhow::{Context, Result, ensure};

use super::hook::Update;
use super::push::Push;
use crate::git::scan::changes::{self, Change, Objects, is_null};
use crate::git::scan::{Finding, Scanner, redacted};
use crate::git::settings::Settings;
use crate::git::{complaint, may_push_branch, output_of};
use crate::host::command::Run;
use crate::host::text::shell_word;

const MOST_SHOWN: usize = 20;
/// The LFS specification keeps a pointer under this size.
const LARGEST_POINTER: u64 = 1024;
/// The push options that only describe the work or ask for a review. A server may do anything for
/// another: GitLab merges for `merge_request.auto_merge`, and Gitea publishes for `repo.private`.
const OPTIONS: &[&str] = &[
    "ci.skip",
    "merge_request.assign",
    "merge_request.create",
    "merge_request.description",
    "merge_request.draft",
    "merge_request.label",
    "merge_request.milestone",
    "merge_request.remove_source_branch",
    "merge_request.squash",
    "merge_request.target",
    "merge_request.title",
];

pub struct Objection {
    /// A few words, for git's summary and the log.
    pub reason: String,
    pub advice: String,
}

fn object(reason: &str, advice: String) -> Result<Option<Objection>> {
    Ok(Some(Objection { reason: reason.into(), advice }))
}

pub fn judge(
    push: &Push,
    update: &Update,
    options: &[String],
    settings: &Settings,
) -> Result<Option<Objection>> {
    let patterns = &settings.gate.as_ref().context("the profile has no push user")?.branches;
    let succeeds =
        |arguments: &[&str]| anyhow::Ok(push.git().args(arguments).output()?.status.success());
    let Some(branch) = update.name.strip_prefix("refs/heads/") else {
        let reason = if update.name.starts_with("refs/tags/") {
            "agents may not push tags"
        } else {
            "agents may push only branches"
        };
        return object(reason, "leave that to the owner, and push your branch alone: git push --no-follow-tags origin HEAD".into());
    };
    if is_null(&update.new) {
        return object(
            "agents may not delete a branch",
            "leave it, and ask the owner to delete it".into(),
        );
    }
    // The name goes into a refspec, where a colon would give it another meaning.
    if !succeeds(&["check-ref-format", &update.name])? {
        return object("that is not a valid branch name", rename("topic", patterns));
    }
    if !may_push_branch(patterns, branch) {
        return object("the branch is not in push.branches", rename(branch, patterns));
    }
    let commit = push
        .git()
        .args(["rev-parse", "--quiet", "--verify", &format!("{}^{{commit}}", update.new)])
        .output()?;
    if commit.stdout.trim_ascii() != update.new.as_bytes() {
        return object(
            "a branch must point at a commit",
            "push a commit: git push origin HEAD".into(),
        );
    }
    if !is_null(&update.old)
        && !succeeds(&["merge-base", "--is-ancestor", &update.old, &update.new])?
    {
        let branch = redacted(&shell_word(branch));
        let advice = format!(
            "add to what is there: git pull --rebase origin {branch} && git push\n\
             or hand in the new history under a new name: git switch -c {branch}-2 && git push -u origin HEAD"
        );
        return object("agents may not force a push", advice);
    }
    if let Some(option) = options.iter().find(|it| !is_harmless(it)) {
        let advice = format!(
            "push without -o {}\nagents may use {}, with no /command in a description",
            redacted(option),
            OPTIONS.join(", ")
        );
        return object("agents may not use that push option", advice);
    }
    judge_content(push, update, options, settings)
}

fn is_harmless(option: &str) -> bool {
    let (name, value) = option.split_once('=').unwrap_or((option, ""));
    // To GitLab, a line of a description that starts with a slash is a command, such as /approve.
    let has_command = name == "merge_request.description"
        && value.split(r"\n").any(|line| line.trim_start().starts_with('/'));
    OPTIONS.contains(&name) && !option.contains(char::is_control) && !has_command
}

fn rename(branch: &str, patterns: &[String]) -> String {
    let Some(pattern) = patterns.iter().find(|it| it.contains('*')).or(patterns.first()) else {
        return "push.branches is empty, so ask the owner to add a pattern".into();
    };
    let is_main = ["main", "master", "trunk"].contains(&branch);
    let (topic, command) = if is_main { ("my-topic", "switch -c") } else { (branch, "branch -m") };
    let allowed = redacted(&shell_word(&pattern.replace('*', topic)));
    format!(
        "agents may push {}\nto fix it: git {command} {allowed} && git push -u origin HEAD",
        patterns.join(", ")
    )
}

/// Looks at every commit that upstream lacks, since a secret that a later one removes is still sent.
fn judge_content(
    push: &Push,
    update: &Update,
    options: &[String],
    settings: &Settings,
) -> Result<Option<Objection>> {
    let scanner = Scanner { false_alarms: settings.false_alarms.clone(), ..Scanner::default() };
    let mut objects = Objects::open(&mut push.git())?;
    let commits = output_of(push.git().args([
        "rev-list",
        "--reverse",
        "--topo-order",
        &update.new,
        "--not",
        "--branches",
        "--tags",
    ]))?;
    let mut diff = push.git();
    diff.args(["diff-tree", "--stdin", "--raw", "-z", "-r", "-c", "--root", "-M", "--no-abbrev"]);
    let raw = diff.output_with(&commits)?;
    ensure!(raw.status.success(), "{}", complaint(&raw));
    let mut changes = changes::parse(&raw.stdout)?.into_iter().peekable();

    let mut secrets: Vec<(&str, Finding)> = Vec::new();
    let mut pointers = Vec::new();
    let mut clean = HashSet::new();
    for commit in str::from_utf8(&commits)?.lines() {
        let read = objects.read(commit, |text| scan_commit(&scanner, text))?;
        let mut found = read.context("a commit is missing")?;
        while let Some(change) = changes.next_if(|change| change.commit.as_deref() == Some(commit))
        {
            found.extend(scanner.scan("(a file's name)", change.path.as_bytes())?);
            if !clean.contains(&change.blob) {
                let (is_pointer, in_file) = scan_file(&mut objects, &scanner, &change)?;
                if is_pointer && !is_upstreams(push, &change.blob)? {
                    pointers.push((commit, redacted(&change.path)));
                }
                clean.extend(in_file.is_empty().then(|| change.blob.clone()));
                found.extend(objects.without_earlier(&scanner, &change, in_file)?);
            }
        }
        secrets.extend(found.into_iter().map(|finding| (commit, finding)));
    }
    ensure!(changes.next().is_none(), "git listed changes out of order");

    if let Some(finding) = scanner.scan("(the branch's name)", update.name.as_bytes())?.first() {
        return object(
            "its name holds a secret",
            format!("{finding}\nto fix it: git branch -m ANOTHER-NAME"),
        );
    }
    if let Some(finding) =
        scanner.scan("(the push options)", options.join("\n").as_bytes())?.first()
    {
        return object("a push option holds a secret", format!("{finding}\npush again without it"));
    }
    if let Some((first, _)) = secrets.first() {
        let advice = format!(
            "{}\nto fix it: {}, take the secret out, git add -A, and commit again\n\
             if it is no secret, the owner can list its fingerprint under git.false_alarms",
            listed(&secrets),
            undo_from(push, first)?
        );
        return object("its history holds a secret", advice);
    }
    let Some((first, _)) = pointers.first() else { return Ok(None) };
    let advice = format!(
        "{}\nthe gate cannot carry LFS content, so ask the owner to push this branch\n\
         or leave the files out: {}, git restore --staged them, and commit again",
        listed(&pointers),
        undo_from(push, first)?
    );
    object("it has LFS pointers without their content", advice)
}

/// The command that takes back `commit` and all after it, and keeps their changes staged.
fn undo_from(push: &Push, commit: &str) -> Result<String> {
    let has_parent = !output_of(push.git().args(["rev-parse", &format!("{commit}^@")]))?.is_empty();
    Ok(match has_parent {
        true => format!("git reset --soft {}^", &commit[..12]),
        false => "git update-ref -d HEAD".into(),
    })
}

fn scan_commit(scanner: &Scanner, text: &mut dyn Read) -> std::io::Result<Vec<Finding>> {
    let mut commit = Vec::new();
    text.read_to_end(&mut commit)?;
    let message = memchr::memmem::find(&commit, b"\n\n").map_or(0, |blank| blank + 2);
    let (header, message) = commit.split_at(message);
    Ok([
        scanner.scan("(the commit's header)", header)?,
        scanner.scan("(the commit message)", message)?,
    ]
    .concat())
}

/// Whether the file is an LFS pointer, and the secrets in it.
fn scan_file(
    objects: &mut Objects,
    scanner: &Scanner,
    change: &Change,
) -> Result<(bool, Vec<Finding>)> {
    let scanned = objects.read(&change.blob, |content| {
        let mut start = Vec::new();
        content.take(LARGEST_POINTER).read_to_end(&mut start)?;
        let is_pointer = (start.len() as u64) < LARGEST_POINTER
            && start.starts_with(b"version https://git-lfs.github.com/spec/")
            && memchr::memmem::find(&start, b"\noid sha256:").is_some();
        Ok((is_pointer, scanner.scan(&change.path, start.chain(content))?))
    });
    scanned?.context("a file's content is missing")
}

/// A pointer that upstream already has, as after a rename, needs no content sent.
fn is_upstreams(push: &Push, blob: &str) -> Result<bool> {
    Ok(push.mirror.git().args(["cat-file", "-e", blob]).output()?.status.success())
}

fn listed(found: &[(&str, impl std::fmt::Display)]) -> String {
    let lines =
        found.iter().take(MOST_SHOWN).map(|(commit, what)| format!("{} {what}", &commit[..12]));
    let more = (found.len() > MOST_SHOWN).then(|| format!("and {} more", found.len() - MOST_SHOWN));
    lines.chain(more).collect::<Vec<_>>().join("\n")
}

//! The git work around a run: its topic branch and its safety net. All of it runs as the agent.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::branch::Branches;
use super::changes::{self, Change, Changes, named};
use super::edits::{self, Edits};
use super::repository::{self, Repository};

/// Of an untracked file that is copied before a run.
const LARGEST_COPY: u64 = 10_000_000;
const AGENT_OR_OWNER: &str = "The agent or the owner <unknown@localhost>";

#[derive(Debug, Deserialize, Serialize)]
pub struct TopicRequest {
    pub repository: PathBuf,
    pub branches: Branches,
    /// Whose any uncommitted changes are, as `Name <email>`.
    pub earlier_author: String,
    /// The [`Topic::edits`] of the run whose lock this one shares.
    pub parents_edits: Vec<PathBuf>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Topic {
    pub branch: String,
    /// The agent's own identity, as `Name <email>`.
    pub author: String,
    pub branches: Branches,
    /// The branch that the run left, and its commit then.
    pub base: Option<(String, String)>,
    /// Hides others' untracked files from the agent's git.
    pub ignore_file: Option<PathBuf>,
    /// The lists of what the owner has written since the first run here began.
    pub edits: Vec<PathBuf>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Saved {
    Committed { branch: String },
    Uncommitted { why: String },
}

/// A commit to be: its tree, message and author.
type Step<'a> = (String, String, Option<&'a str>);

/// Moves to a topic branch, and sets apart what is already there, or the agent's first `git add`
/// would claim it. Changes to tracked files become the branch's first commits, under their author's
/// name. Others' untracked files may be private, so they stay off the branch.
pub fn begin(request: TopicRequest, id: &str, notes: &mut Vec<String>) -> Result<Topic> {
    let repository = Repository::open(&request.repository)?;
    repository.wait_until_shared();
    repository.clear_own_locks();
    let status = repository.status()?;
    check_finished(&repository, &status)?;
    ensure!(
        status.submodules.is_empty(),
        "a submodule has uncommitted changes: {}\ncommit or stash them first",
        named(&status.submodules)
    );
    let (branch, commit) = set_apart(&repository, &status, &request, id, notes)?;

    let others = status.paths(|it| !it.is_tracked && !it.is_own);
    let mut ignore_file = None;
    if !others.is_empty() {
        let copy = keep_copy(&repository, &status, commit, id, &request.earlier_author);
        let copy = copy.unwrap_or_else(|_| "no copy could be kept".into());
        notes.push(format!("untracked, and left so: {}; {copy}", named(&others)));
    }
    let rest = status.unreadable.iter().chain(&status.nested).map(PathBuf::as_path);
    let hidden: Vec<_> = others.into_iter().chain(rest).collect();
    if !hidden.is_empty() {
        let file = ignore_file.insert(edits::runtime_file("ignore")?);
        fs::write(file, changes::ignore_file(&hidden))?;
    }
    let own_list = edits::own_list()?;
    if !own_list.exists() {
        notes.push("without fanotify, your edits here from now on count as the agent's".into());
    }
    Ok(Topic {
        author: without_date(&repository.text(&["var", "GIT_AUTHOR_IDENT"])?),
        base: status.branch.filter(|base| *base != branch).zip(status.commit),
        edits: [request.parents_edits, vec![own_list]].concat(),
        branches: request.branches,
        branch,
        ignore_file,
    })
}

/// Returns the topic branch and its last commit.
fn set_apart(
    repository: &Repository,
    status: &Changes,
    request: &TopicRequest,
    id: &str,
    notes: &mut Vec<String>,
) -> Result<(String, Option<String>)> {
    let owners_edits = Edits::read(&request.parents_edits);
    let stays = |it: &Change| owners_edits.has(&repository.top.join(&it.path));
    let earlier = |it: &Change| it.is_tracked && !stays(it);
    if status.paths(earlier).is_empty() {
        return commit_on_topic(repository, status, &request.branches, &[]);
    }
    // The agent made such a file anew outside any run, perhaps from what the owner had written.
    let last_move = repository.git_dir.join("logs/HEAD").metadata().and_then(|it| it.modified());
    let is_remade = |it: &Change| {
        let born = it.status.as_ref().and_then(|status| status.created().ok());
        it.is_own && last_move.as_ref().is_ok_and(|moved| born > Some(*moved))
    };
    let author_if = |unsure: bool| if unsure { AGENT_OR_OWNER } else { &request.earlier_author };

    let (draft, mut steps) = (repository.draft()?, Vec::<Step>::new());
    let mut step = |paths: &[&Path], what: &str, unsure: bool| {
        let tree = draft.add(paths).and_then(|()| draft.scanned_tree()).context(
            "the uncommitted changes cannot be set apart from the agent's work; \
             commit, ignore or remove them first",
        )?;
        steps.push((tree, format!("{what} from before run {id}"), Some(author_if(unsure))));
        anyhow::Ok(())
    };
    draft.unstage(&status.paths(|it| it.is_staged && stays(it)))?;
    // The index may hold a version of a file that is nowhere else.
    if status.files.iter().any(|it| it.is_staged && earlier(it)) {
        step(&[], "Staged changes", status.files.iter().any(|it| it.is_staged && is_remade(it)))?;
    }
    for unsure in [false, true] {
        let is_next = |it: &Change| earlier(it) && is_remade(it) == unsure;
        let unstaged = status.paths(|it| is_next(it) && it.is_unstaged);
        if !unstaged.is_empty() {
            step(&unstaged, "Changes", unsure)?;
        }
        let (files, author) = (named(&status.paths(is_next)), author_if(unsure));
        notes.extend(
            (!files.is_empty()).then(|| format!("committed first, as by {author}: {files}")),
        );
    }
    let topic = commit_on_topic(repository, status, &request.branches, &steps)?;
    draft.install().map(|()| topic)
}

/// Commits what the run left. None if it left nothing.
pub fn save(
    repository: &Repository,
    topic: &Topic,
    id: &str,
    notes: &mut Vec<String>,
) -> Result<Option<Saved>> {
    if let Some((base, commit)) = &topic.base
        && repository.text(&["rev-parse", &format!("refs/heads/{base}")]).ok().as_ref()
            != Some(commit)
    {
        notes.push(format!("{base} changed during the run; it was at {commit}"));
    }
    repository.clear_own_locks();
    let status = repository.status()?;
    // A commit would conclude it, conflict markers and all.
    check_finished(repository, &status)?;
    let owners_edits = Edits::read(&topic.edits);
    ensure!(
        !owners_edits.is_full(),
        "too many files were written from outside the run to tell your changes from the agent's"
    );
    let stays = |it: &Change| owners_edits.has(&repository.top.join(&it.path));
    // A file that the agent renamed still belongs to whoever made it.
    let has_deleted = status.files.iter().any(|it| it.status.is_none());
    let missing = if has_deleted { repository.missing_inodes()? } else { Default::default() };
    let is_renamed =
        |it: &Change| it.status.as_ref().is_some_and(|it| missing.contains(&(it.ino() as u32)));
    let is_left = |it: &Change| (it.is_tracked || it.is_own || is_renamed(it)) && !stays(it);
    for (why, files) in [
        ("kept, uncommitted, in a submodule", named(&status.submodules)),
        ("kept, uncommitted, as a repository of its own", named(&status.nested)),
        ("kept, uncommitted, since the agent cannot read it", named(&status.unreadable)),
        ("kept, uncommitted, since you wrote it during the run", named(&status.paths(stays))),
    ] {
        notes.extend((!files.is_empty()).then(|| format!("{why}: {files}")));
    }

    let branches = topic.branches.for_leftovers();
    if status.paths(is_left).is_empty() {
        let holders = ["for-each-ref", "--count=1", "--contains=HEAD", "refs/heads"];
        if status.branch.is_none() && repository.text(&holders)?.is_empty() {
            let (branch, _) = commit_on_topic(repository, &status, &branches, &[])?;
            notes.push(format!("commits that were on no branch are now on {branch}"));
        } else if status.branch.as_ref() != Some(&topic.branch) {
            notes.push(format!(
                "the tree is now on {}",
                status.branch.as_deref().unwrap_or("no branch")
            ));
        }
        return Ok(None);
    }
    let draft = repository.draft()?;
    draft.unstage(&status.paths(|it| it.is_staged && stays(it)))?;
    draft.add(&status.paths(|it| is_left(it) && it.is_unstaged))?;
    let step = (draft.scanned_tree()?, format!("Save what run {id} left uncommitted"), None);
    let (branch, commit) = commit_on_topic(repository, &status, &branches, &[step])?;
    draft.install()?;
    Ok((commit != status.commit).then_some(Saved::Committed { branch }))
}

/// For the commit hook inside a run: takes what the owner has written out of the agent's commit.
pub fn unstage_owners_edits() -> Result<()> {
    let lists = std::env::var_os(edits::VARIABLE).unwrap_or_default();
    let owners_edits = Edits::read(&std::env::split_paths(&lists).collect::<Vec<_>>());
    if owners_edits.is_empty() {
        return Ok(());
    }
    let repository = Repository::open(&std::env::current_dir()?)?;
    // Its commit must hold all that was merged.
    if repository.unfinished().is_some() {
        return Ok(());
    }
    let mut list = repository.git(&["diff", "--cached", "--name-only", "--no-renames", "-z"]);
    let staged = repository::output(&mut list, b"")?;
    let staged = staged.split(|byte| *byte == 0).map(|name| Path::new(OsStr::from_bytes(name)));
    let owners: Vec<_> = staged.filter(|it| owners_edits.has(&repository.top.join(it))).collect();
    if !owners.is_empty() {
        eprintln!(
            "provision: left out of this commit, since the owner wrote it during this run: {}\n\
             Leave it as it is, and say so in your reply.",
            named(&owners)
        );
    }
    repository::unstage(&mut repository.git(&[]), &owners)
}

fn check_finished(repository: &Repository, status: &Changes) -> Result<()> {
    let top = repository.top.display();
    if let Some(what) = repository.unfinished() {
        bail!("a {what} is unfinished in {top}\nfinish or abort it first");
    }
    let conflicts = named(&status.conflicts);
    ensure!(conflicts.is_empty(), "{top} has conflicts: {conflicts}\nresolve them first");
    Ok(())
}

/// Commits untracked files to a ref that is no branch, in case the agent spoils one.
fn keep_copy(
    repository: &Repository,
    status: &Changes,
    parent: Option<String>,
    id: &str,
    author: &str,
) -> Result<String> {
    let is_large = |it: &Change| it.status.as_ref().is_some_and(|it| it.len() > LARGEST_COPY);
    let draft = repository.draft()?;
    draft.add(&status.paths(|it| !it.is_tracked && !is_large(it)))?;
    let (name, message) = (format!("refs/provision/{id}"), format!("The tree before run {id}"));
    let commit =
        repository.commit(&draft.scanned_tree()?, parent.as_deref(), &message, Some(author))?;
    repository.text(&["update-ref", &name, &commit])?;
    let is_whole = status.paths(|it| !it.is_tracked && is_large(it)).is_empty();
    Ok(format!("a copy is in {name}{}", if is_whole { "" } else { ", without files over 10 MB" }))
}

/// Makes each commit that changes something, and leaves the tree on a topic branch that has them.
/// Returns that branch and its last commit.
fn commit_on_topic(
    repository: &Repository,
    status: &Changes,
    branches: &Branches,
    steps: &[Step],
) -> Result<(String, Option<String>)> {
    let mut last = status.commit.clone();
    for (tree, message, author) in steps {
        let before = last.as_ref().map(|it| repository.text(&["rev-parse", &format!("{it}:")]));
        if before.transpose()?.as_ref() != Some(tree) {
            last = Some(repository.commit(tree, last.as_deref(), message, *author)?);
        }
    }
    let current = status.branch.clone().filter(|it| branches.is_topic(it));
    let branch = current.clone().unwrap_or_else(|| branches.new_name());
    let name = format!("refs/heads/{branch}");
    // A branch that the profile names outright is used by one run after another.
    if current.is_none() && repository.text(&["rev-parse", "--verify", &name]).is_ok() {
        ensure!(steps.is_empty(), "the changes cannot be carried to {branch}\nswitch to it first");
        repository.text(&["checkout", "--quiet", &branch, "--"])?;
        return Ok((branch, Some(repository.text(&["rev-parse", &name])?)));
    }
    let expected = current.as_ref().and(status.commit.as_deref());
    if let Some(commit) = last.as_deref().filter(|it| Some(*it) != expected) {
        repository
            .text(&["update-ref", "-m", "provision run", &name, commit, expected.unwrap_or("")])
            .with_context(|| format!("cannot write the branch {branch}"))?;
    }
    if let (None, Some(from)) = (current, status.branch.as_ref().or(status.commit.as_ref())) {
        // `git switch -` goes by this message.
        let message = format!("checkout: moving from {from} to {branch}");
        repository.text(&["symbolic-ref", "-m", &message, "HEAD", &name])?;
    }
    Ok((branch, last))
}

/// `Name <email>`, from an identity as `git var` prints it.
pub fn without_date(identity: &str) -> String {
    identity.split_inclusive('>').take(1).collect()
}

//! The `git` that comes first on PATH. It checks a shared repository, then becomes the real git.
//!
//! Inside one, it also becomes git's exec path, so that each git that git starts comes through here
//! too. That is how a nested repository is checked, at the moment that git turns to it, however
//! its gitlink arrived and however large the index is.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, process};

use anyhow::{Context, Result};

use super::invocation::Invocation;
use super::naming::Naming;
use super::ordinary::is_include;
use super::repository::Repository;
use super::{Role, route, vet};
use crate::git::output_of;
use crate::git::settings::Settings;

/// Holds links named [`NAMES`], and serves as git's exec path.
pub const EXEC_PATH: &str = "/usr/local/lib/provision/git-core";
pub const NAMES: &[&str] = &["git", "git-receive-pack", "git-upload-pack"];
/// `PID:GIT_DIR` of the git that was last checked. Its own children need no second check.
const CHECKED: &str = "PROVISION_GIT_CHECKED";
/// The pid of a git whose hooks need no second check, since it checks nothing out.
const HOOKS_VETTED: &str = "PROVISION_HOOKS_VETTED";
/// `WORK_TREE:PATH` of the hooksPath that we overrode. It saves each hook from asking git.
const HOOKS_PATH: &str = "PROVISION_HOOKS_PATH";

/// Runs git, as the program `name`. Nearly always it becomes git, and does not return.
pub fn run(name: &str, arguments: Vec<OsString>) -> Result<ExitCode> {
    let words: Vec<_> =
        name.strip_prefix("git-").map(OsString::from).into_iter().chain(arguments).collect();
    let invocation = Invocation::parse(&words);
    let mut git = Command::new(real_git());
    if invocation.only_informs() {
        if is_following() {
            git.env_remove("GIT_EXEC_PATH");
        }
    } else if let Some(settings) = Settings::installed()? {
        let shared = prepare(&mut git, &invocation, &settings)?;
        if Role::current(&settings) == Role::Owner
            && let Some(naming) = Naming::of(&invocation, shared.as_ref(), &settings)
        {
            let status = naming.run(git.args(words), &invocation, &settings)?;
            // A shell's loop stops at Ctrl-C only if the command itself dies of it.
            if let Some(signal) = status.signal() {
                signal_hook::low_level::emulate_default_handler(signal)?;
            }
            return Ok((status.code().unwrap_or(128) as u8).into());
        }
    }
    Err(git.args(words).exec())
        .with_context(|| format!("cannot run {}", git.get_program().display()))
}

/// Checks the shared repository that `git` will work in, if any, and sets `git` up for it.
fn prepare(
    git: &mut Command,
    invocation: &Invocation,
    settings: &Settings,
) -> Result<Option<Repository>> {
    let role = Role::current(settings);
    if matches!(role, Role::Owner | Role::Barred) {
        vet_remotes(git, invocation, settings)?;
    }
    let subcommand = invocation.subcommand.as_str();
    if matches!(subcommand, "receive-pack" | "upload-pack") {
        return Ok(None);
    }
    let is_about_remotes = invocation.contacts_remote() || invocation.may_name_remote();
    if let Some(git_dir) = checked_by_parent(invocation).filter(|_| !is_about_remotes) {
        git.env(CHECKED, tagged(process::id().to_string(), &git_dir));
        return Ok(None);
    }
    let shared = vet(invocation, settings)?;
    if let Some(repository) = shared.as_ref().filter(|_| role == Role::Owner) {
        allow(git, [repository.top(), &repository.git_dir]);
        // Help and completion list what is in the exec path.
        if !matches!(subcommand, "" | "help") {
            follow_children(git)?;
        }
        if invocation.only_configures() {
            git.arg("--no-pager");
        } else if !repository.config.iter().any(|it| it.is_repositorys() && is_include(&it.key)) {
            // An included file, unlike the config itself, can change with a checkout.
            git.env(CHECKED, tagged(process::id().to_string(), &repository.git_dir));
        }
    }
    // From another folder, a link through /proc/self/cwd would show us a different hook.
    let is_at_top = |it: &Repository| invocation.is_at(it.top());
    let checks_nothing_out = matches!(subcommand, "add" | "commit" | "push" | "status");
    if shared
        .as_ref()
        .is_some_and(|it| role == Role::Agent || (checks_nothing_out && is_at_top(it)))
    {
        git.env(HOOKS_VETTED, process::id().to_string());
    }
    // Hook managers ask these where to install, and must get the true answer.
    if !matches!(subcommand, "config" | "rev-parse" | "lfs") {
        choose_hooks(git, invocation, shared.as_ref(), settings);
    }
    Ok(shared)
}

/// A transfer can reach into a shared repository from anywhere, and runs git there as the caller.
fn vet_remotes(git: &mut Command, invocation: &Invocation, settings: &Settings) -> Result<()> {
    match invocation.subcommand.as_str() {
        "clone" | "receive-pack" | "upload-pack" => {
            for folder in invocation.shared_arguments(settings) {
                if let Some(repository) = vet(&Invocation::in_folder(&folder), settings)? {
                    // Git compares the path as it was typed.
                    let typed = std::path::absolute(folder)?;
                    allow(git, [&repository.git_dir, &typed.join(".git"), &typed]);
                    follow_children(git)?;
                }
            }
        }
        "fetch" | "ls-remote" | "pull" | "push" | "remote"
            if !invocation.shared_arguments(settings).is_empty()
                || invocation.has_shared_remote(settings) =>
        {
            follow_children(git)?;
        }
        _ => {}
    }
    Ok(())
}

/// `-c` is as good as the owner's config, works on every version, and lasts for one command.
fn allow(git: &mut Command, folders: impl IntoIterator<Item = impl AsRef<Path>>) {
    for folder in folders {
        // To git, a folder named `*` would mean all that are beside it.
        if !folder.as_ref().ends_with("*") {
            set(git, "safe.directory=", folder.as_ref());
        }
    }
}

fn choose_hooks(
    git: &mut Command,
    invocation: &Invocation,
    shared: Option<&Repository>,
    settings: &Settings,
) {
    let folder = match shared {
        Some(repository) => route::inside(repository, invocation, settings),
        None => route::outside(invocation, settings),
    };
    let Some(folder) = folder else { return };
    set(git, "core.hooksPath=", &folder);
    if let Some(repository) = shared
        && let Some(path) = repository.hooks_path().map(|entry| Path::new(&entry.value))
        && route::is_literal(path)
    {
        git.env(HOOKS_PATH, tagged(repository.top(), path));
    }
}

fn set(git: &mut Command, key: &str, path: &Path) {
    git.arg("-c").arg([key.as_ref(), path.as_os_str()].into_iter().collect::<OsString>());
}

fn tagged(tag: impl Into<OsString>, path: &Path) -> OsString {
    [tag.into(), ":".into(), path.into()].into_iter().collect()
}

/// Only a direct child counts: an editor that git starts may live on for days.
fn checked_by_parent(invocation: &Invocation) -> Option<PathBuf> {
    let checked = env::var_os(CHECKED).filter(|_| invocation.locating.is_empty())?;
    let git_dir =
        env::var_os("GIT_DIR").map_or(".git".into(), PathBuf::from).canonicalize().ok()?;
    (checked == tagged(parent_id().to_string(), &git_dir)).then_some(git_dir)
}

pub fn is_following() -> bool {
    env::var_os("GIT_EXEC_PATH").is_some_and(|path| path == EXEC_PATH)
}

/// Git puts its exec path first on PATH and looks there for every helper, so the real one is next.
fn follow_children(git: &mut Command) -> Result<()> {
    if !is_following() {
        let program = PathBuf::from(git.get_program());
        let usual = ["../lib/git-core", "../libexec/git-core"].map(|it| program.with_file_name(it));
        let known = env::var_os("GIT_EXEC_PATH")
            .map(PathBuf::from)
            .or_else(|| usual.iter().find_map(|it| it.canonicalize().ok()));
        let real = match known {
            Some(real) => real,
            None => String::from_utf8(output_of(Command::new(&program).arg("--exec-path"))?)?
                .trim_end()
                .into(),
        };
        let path = tagged(real, env::var_os("PATH").unwrap_or("/usr/bin:/bin".into()).as_ref());
        git.env("PATH", path).env("GIT_EXEC_PATH", EXEC_PATH);
    }
    Ok(())
}

/// The first git on PATH after us. One before us may be a wrapper that would call us again.
pub fn real_git() -> PathBuf {
    let is_ours = |git: &PathBuf| git.read_link().is_ok_and(|target| target.ends_with("provision"));
    let path = env::var_os("PATH").unwrap_or_default();
    let all = env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join("git"));
    let mut after_us = all.skip_while(|git| !is_ours(git));
    after_us.find(|git| !is_ours(git) && git.is_file()).unwrap_or("/usr/bin/git".into())
}

//! The launcher, and the other ways of working with an agent on a machine that is set up.
//!
//! A run is four processes, so that nobody needs sudo and the agent holds nothing that limits it:
//!
//! | process | runs as | its job |
//! |---|---|---|
//! | [`client`] | the caller | asks for the run, and shows it |
//! | [`supervisor`] | the owner, in a unit | admits it; keeps its log, lock and deadline |
//! | [`keeper`] | root, in the agent's unit | checks the walls; lists the owner's [`edits`]; ends the unit when the supervisor hangs up |
//! | [`worker`] | the agent, in that unit | branches and becomes the tool; later, saves what is left |

mod admission;
pub mod branch;
pub mod browser;
mod changes;
pub mod client;
pub mod commands;
mod edits;
pub mod history;
pub mod keeper;
pub mod launch;
mod log;
pub mod messages;
pub mod notify;
pub mod record;
mod relay;
mod repository;
pub mod restart;
pub mod soft_deny;
mod summary;
pub mod supervisor;
mod wire;
pub mod worker;
pub mod worktree;

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::host::accounts::Account;
use crate::profile::{Profile, agent_dir};

pub const SUPERVISOR_SOCKET: &str = "/run/provision/run.sock";

/// Where the owner's supervisor starts a unit that runs as `agent`.
pub fn work_socket(agent: &str) -> PathBuf {
    format!("/run/provision/work-{agent}.sock").into()
}

/// Root's programs that come first on an agent's PATH.
pub fn agent_bin(agent: &str) -> PathBuf {
    agent_dir(agent).join("bin")
}

fn account(name: &str) -> Result<Account> {
    Account::named(name)?
        .with_context(|| format!("there is no account {name}\nrun: provision apply"))
}

fn owner(profile: &Profile) -> Result<Account> {
    account(profile.owner.as_deref().context("the installed profile names no owner")?)
}

//! `provision heal`, and the entry point of the service that does the same by itself.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::{root, show};
use crate::heal;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Restore sharing in a tree now
    Heal {
        /// A tree, or any folder in one [default: every tree]
        dir: Option<PathBuf>,
    },
    #[command(hide = true)]
    KeepTrees {
        /// Mount the trees that lie in a home, and exit
        #[arg(long)]
        mount_only: bool,
    },
}

pub fn run(command: Command) -> Result<ExitCode> {
    root::require("change files that are not yours")?;
    match command {
        Command::Heal { dir } => heal::now(dir.as_deref(), |line| show(&format!("{line}\n")))?,
        Command::KeepTrees { mount_only: true } => heal::mount_views()?,
        Command::KeepTrees { mount_only: false } => heal::serve()?,
    }
    Ok(ExitCode::SUCCESS)
}

//! `provision init`

mod draft;
mod machine;
mod model_server;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::{show, tell};
use crate::profile::INSTALLED;
use crate::render::style::{YELLOW, wrap};
use machine::Machine;

#[derive(Args)]
pub struct Arguments {
    /// A fuller profile to start from [default: one agent and one shared folder]
    starter: Option<Starter>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Starter {
    /// A headless box with a local model
    ClineServer,
    /// opencode, Docker and DDEV on WSL2
    WslDdev,
    /// A coordinator, a developer, and three agents that only read
    Team,
}

impl Starter {
    fn text(self) -> &'static str {
        match self {
            Self::ClineServer => include_str!("../../profiles/cline-server.yaml"),
            Self::WslDdev => include_str!("../../profiles/wsl-ddev.yaml"),
            Self::Team => include_str!("../../profiles/team.yaml"),
        }
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    show(&draft::profile(arguments.starter, &Machine::look()?)?)?;
    if std::path::Path::new(INSTALLED).exists() {
        let text = format!(
            "This machine has a profile already, and applying this one would replace it. \
             To change that one instead, edit {INSTALLED}."
        );
        tell(&wrap(YELLOW, "", &text));
    }
    Ok(())
}

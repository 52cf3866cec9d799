//! What policies and resources know about the machine. Reading it changes nothing.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use anyhow::{Result, anyhow};

use super::accounts::Accounts;
use super::systemd::{self, Init};
use super::wall::table;
use super::{command, git_config, wsl};

pub struct Facts {
    pub init: Init,
    pub wsl: Option<wsl::Wsl>,
    pub accounts: Accounts,
    pub hostname: String,
    /// Who ran sudo, unless that was root.
    pub sudo_user: Option<String>,
    /// The binary that is running.
    pub program: PathBuf,
    running_units: OnceLock<Result<Vec<String>>>,
    live_table: OnceLock<Result<Option<String>>>,
    git_configs: Mutex<HashMap<PathBuf, git_config::Entries>>,
}

impl Facts {
    /// Needs root.
    pub fn read() -> Result<Self> {
        Ok(Self {
            init: Init::detect(),
            wsl: wsl::detect(),
            accounts: Accounts::read()?,
            hostname: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            sudo_user: std::env::var("SUDO_USER").ok().filter(|name| name != "root"),
            program: std::env::current_exe()?,
            running_units: OnceLock::new(),
            live_table: OnceLock::new(),
            git_configs: Mutex::default(),
        })
    }

    pub fn has_program(&self, name: &str) -> bool {
        command::is_installed(name)
    }

    /// Our system units that run. systemd is asked once, on the first call.
    pub fn running_units(&self) -> Result<&[String]> {
        if self.init != Init::Systemd {
            return Ok(&[]);
        }
        let asked = self.running_units.get_or_init(systemd::running_units);
        asked.as_deref().map_err(|error| anyhow!("{error:#}"))
    }

    pub fn unit_runs(&self, name: &str) -> Result<bool> {
        Ok(self.running_units()?.iter().any(|unit| unit == name))
    }

    /// Our firewall table as the kernel has it. nft is asked once, on the first call.
    pub fn live_table(&self) -> &Result<Option<String>> {
        self.live_table.get_or_init(|| match self.init {
            Init::Chroot => Ok(None),
            _ => table::listing(&table::name()),
        })
    }

    /// The values of `key` in a git config file, in order. Each file is parsed once.
    pub fn git_values(&self, file: &Path, key: &str) -> Result<Vec<String>> {
        let cache = || self.git_configs.lock().expect("no holder panics");
        if !cache().contains_key(file) {
            let entries = git_config::read(file)?;
            cache().insert(file.into(), entries);
        }
        Ok(cache()[file].values(key))
    }
}

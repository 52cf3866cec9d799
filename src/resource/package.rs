//! Debian packages. They are installed together, and never removed.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Description, Kind, Lifetime, Step, Transition};
use crate::host::command::{self, Run, command};
use crate::host::facts::Facts;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Packages {
    pub names: Vec<String>,
    /// Services that these packages would start and enable, and that must stay off.
    pub keep_off: Vec<String>,
}

impl fmt::Display for Packages {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("packages")
    }
}

/// Without dpkg, nothing is installed by it.
fn dpkg_status() -> String {
    String::from_utf8_lossy(&std::fs::read("/var/lib/dpkg/status").unwrap_or_default()).into_owned()
}

fn state_in<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    let start = format!("Package: {name}\n");
    let record = status.split("\n\n").find(|record| record.starts_with(&start))?;
    record.lines().find(|line| line.starts_with("Status: "))?.rsplit(' ').next()
}

pub fn is_half_installed(name: &str) -> bool {
    let settled = ["installed", "not-installed", "config-files"];
    state_in(&dpkg_status(), name).is_some_and(|state| !settled.contains(&state))
}

impl Packages {
    fn install(&self) -> Result<()> {
        let debian = |program| {
            let mut command = command(program);
            command.with_proxies().env("DEBIAN_FRONTEND", "noninteractive");
            // Ubuntu's needrestart would otherwise restart other people's services.
            command.env("NEEDRESTART_SUSPEND", "1");
            command
        };
        // apt refuses to work until an install that was cut off has been finished.
        if Path::new("/var/lib/dpkg/updates").read_dir().is_ok_and(|mut it| it.next().is_some()) {
            debian("dpkg").args(["--configure", "--pending"]).output_with(b"")?;
        }
        // One dead source fails the update, though the rest may hold all that we need.
        let updated = debian("apt-get").args(["update", "-qq"]).run();
        let mut install = debian("apt-get");
        install.args([
            "install",
            "-qq",
            "--yes",
            "--no-install-recommends",
            "--no-remove",
            "--fix-broken",
        ]);
        install.args(["-oDPkg::Lock::Timeout=120", "-oDPkg::Options::=--force-confold"]);
        match (install.args(&self.names).run(), updated) {
            (Err(error), Err(earlier)) => Err(earlier.context(error)),
            (installed, _) => installed.map(drop),
        }
    }

    /// Works on the unit files alone, so that it needs no running systemd.
    fn set_units(&self, verb: &str) -> Result<()> {
        if self.keep_off.is_empty() || command::find("systemctl").is_none() {
            return Ok(());
        }
        command("systemctl").args(["--root=/", verb]).args(&self.keep_off).run().map(drop)
    }
}

impl Kind for Packages {
    /// Those of the names that are installed.
    type State = Vec<String>;

    const LIFETIME: Lifetime = Lifetime::Forever;

    fn read(&self, _: &Facts) -> Result<Option<Vec<String>>> {
        let status = dpkg_status();
        let is_installed = |name: &&String| state_in(&status, name) == Some("installed");
        let installed: Vec<_> = self.names.iter().filter(is_installed).cloned().collect();
        Ok(Some(installed).filter(|it| !it.is_empty()))
    }

    fn write(&self, _: &Transition<Vec<String>>, _: &mut Step) -> Result<()> {
        self.set_units("mask")?;
        let installed = self.install().context("mend what apt reports, or install these yourself");
        // A package that is half there would start its daemon when apt next runs, so it stays masked.
        if installed.is_ok() || !self.names.iter().any(|name| is_half_installed(name)) {
            self.set_units("unmask")?;
        }
        installed?;
        self.set_units("disable")
    }

    fn describe(&self, names: &Vec<String>) -> Description {
        Description::summary(names.join(" "))
    }
}

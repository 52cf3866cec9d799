//! A rootless Docker daemon for each agent that asks for one.
//!
//! The unit starts rootlesskit itself, so it works alike with docker-ce and docker.io, whether or
//! not the package has a launch script.

use std::path::Path;

use anyhow::Result;

use super::template::fill;
use super::{Agent, Context, Desired};
use crate::host::files::Perms;
use crate::host::systemd::{linger_file, runtime_dir};
use crate::resource::package::is_half_installed;
use crate::resource::{Phase, Reload, Unit};

const LAUNCHER: &str = "/etc/provision/dockerd-inside";

pub fn want(cx: &Context, out: &mut Desired) -> Result<()> {
    let mut agents = cx.agents.iter().filter(|agent| agent.settings.docker).peekable();
    if agents.peek().is_none() {
        return Ok(());
    }
    packages(cx, out);
    let why = "Containers without the docker group, which is root in all but name.";
    let launcher = out.file(LAUNCHER, Perms::root(0o755), fill!("docker/dockerd-inside")?, why);
    launcher.reloads.extend(agents.clone().map(|agent| Reload::Restart(unit(agent))));
    for agent in agents {
        let text = fill!("docker/daemon.service", name: agent.name, config: agent.config_dir(), launcher: LAUNCHER)?;
        out.unit(unit(agent), text, why);
        let linger = linger_file(agent);
        out.file(
            linger,
            Perms::root(0o644),
            "",
            "The daemon runs from boot, with nobody logged in.",
        )
        .phase(Phase::Grants);
        let runtime = runtime_dir(agent.uid);
        out.env(agent, "DOCKER_HOST", format!("unix://{}/docker.sock", runtime.display()));
    }
    Ok(())
}

/// For a policy whose files the daemon reads when it starts.
pub fn unit(agent: &Agent) -> Unit {
    Unit {
        name: format!("provision-docker-{}.service", agent.name),
        wanted_by: "default.target".into(),
        user: Some(agent.account.clone()),
        serves: vec![agent.name.to_string()],
    }
}

fn packages(cx: &Context, out: &mut Desired) {
    let from_docker =
        |package: &str| Path::new(&format!("/var/lib/dpkg/info/{package}.list")).exists();
    // Docker's own packages conflict with the distribution's, so finish the set that is there.
    let is_ce = from_docker("docker-ce") || from_docker("docker-ce-cli");
    let engine = if is_ce { "docker-ce" } else { "docker.io" };
    if is_ce {
        out.package("docker-ce-rootless-extras", "rootlesskit");
    } else {
        out.package("rootlesskit", "rootlesskit");
        if super::packages::has_separate_docker_cli() {
            out.package("docker-cli", "docker");
        }
    }
    out.package("uidmap", "newuidmap");
    out.package("slirp4netns", "slirp4netns");
    out.package("fuse-overlayfs", "fuse-overlayfs");
    out.package("iptables", "iptables");
    out.package("iproute2", "ip");
    out.package("dbus-user-session", "/usr/lib/systemd/user/dbus.socket");
    // An install that failed half way left the units masked, and is taken up again.
    let masked = |unit: &str| Path::new("/etc/systemd/system").join(unit).is_symlink();
    let unfinished = masked("docker.service") && is_half_installed(engine);
    if unfinished || !cx.facts.has_program("dockerd") {
        let brings_containerd =
            !cx.facts.has_program("containerd") || (unfinished && masked("containerd.service"));
        let units = ["docker.service", "docker.socket"]
            .into_iter()
            .chain(brings_containerd.then_some("containerd.service"));
        out.packages.keep_off.extend(units.map(String::from));
        out.packages.names.push(engine.into());
    }
}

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
    if from_docker("docker-ce") || from_docker("docker-ce-cli") {
        out.package("docker-ce", "dockerd");
        out.package("docker-ce-rootless-extras", "rootlesskit");
    } else {
        out.package("docker.io", "dockerd");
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
    for (program, units) in [
        ("dockerd", &["docker.service", "docker.socket"][..]),
        ("containerd", &["containerd.service"]),
    ] {
        if !cx.facts.has_program(program) && !cx.facts.has_program("dockerd") {
            out.packages.keep_off.extend(units.iter().map(|unit| (*unit).to_owned()));
        }
    }
}

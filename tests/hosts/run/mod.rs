//! The agent at work: the launcher, the four real tools, and the starters.

mod commands;
mod delegates;
mod endings;
mod launcher;
mod starters;
mod tools;

use crate::support::{Host, Outcome};

const APP: &str = "/srv/projects/app";

fn start_model(host: &Host) {
    host.write("/opt/model.py", include_str!("model.py"));
    host.start("model", "dev", "exec python3 /opt/model.py");
    host.eventually("dev", "curl -sf http://127.0.0.1:8080/v1/models");
}

/// Makes [`APP`] anew: a repository of the owner's, with one commit on main.
fn new_app(host: &Host) {
    host.root(&format!("rm -rf {APP}")).ok();
    let script = format!(
        "mkdir {APP}; cd {APP}; git init -q -b main; echo one >README; git add .; git commit -qm First"
    );
    host.user("dev", &script).ok();
}

/// Runs a script as the owner, in [`APP`].
fn in_app(host: &Host, script: &str) -> Outcome {
    host.user("dev", &format!("cd {APP}; {script}"))
}

/// Runs a shell script through `provision run`, in [`APP`].
fn run(host: &Host, options: &str, script: &str) -> Outcome {
    in_app(host, &format!("provision run {options} . -- sh -ec {}", quoted(script)))
}

fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap().into_owned()
}

fn last_run(host: &Host) -> serde_json::Value {
    let listing = host.user("dev", "provision runs --json").ok().json();
    listing["runs"].as_array().unwrap().last().unwrap().clone()
}

const PROFILE: &str = "
version: 1
agents:
  agent:
    delegates: [helper, reader]
    restart: [web.service]
    rules: [style.md]
    limits: { memory: 1G, tasks: 500 }
  helper: {}
  reader: { rules: [style.md] }
trees:
  /srv/projects: { write: [agent, helper], read: [reader] }
push: { remotes: ['git@localhost:team/'] }
notify: [sh, -c, 'echo \"$(id -un): $1\" >>/home/dev/notified', notify]
";

/// One host for everything that needs no real tool.
#[test]
fn the_launcher_keeps_its_promises() {
    let host = Host::boot("git");
    host.root(include_str!("../git/upstreams.sh")).ok();
    host.user("dev", "ssh -o StrictHostKeyChecking=accept-new git@localhost true").ok();
    host.write("/home/dev/style.md", "Indent with tabs.\n");
    host.apply(PROFILE).ok();
    host.root("cat /home/push/.ssh/id_ed25519.pub >>/var/git/.ssh/authorized_keys").ok();
    start_model(&host);
    // From here on the owner has only what provision granted.
    host.root("mv /etc/sudoers.d/dev /root/dev-sudoers").ok();
    for claim in [launcher::CLAIMS, endings::CLAIMS, delegates::CLAIMS].concat() {
        new_app(&host);
        claim(&host);
    }
    new_app(&host);
    endings::a_power_cut_and_an_undo_lose_no_work(&host);
}

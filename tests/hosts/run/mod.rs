//! The agent at work: the launcher, the four real tools, and the starters.

mod authors;
mod commands;
mod delegates;
mod endings;
mod launcher;
mod limits;
mod reach;
mod repositories;
mod starters;
mod tools;

use crate::support::{Host, Outcome};

const APP: &str = "/srv/projects/app";
const AGENT: &str = "--agent agent";

fn start_model(host: &Host) {
    host.write("/opt/model.py", include_str!("model.py"));
    host.start("model", "dev", "exec python3 /opt/model.py");
    host.eventually("dev", "curl -sf http://127.0.0.1:8080/v1/models");
}

/// Makes [`APP`] anew: a repository of the owner's, with one commit on main.
fn new_app(host: &Host) {
    wait_until_idle(host);
    host.root("rm -rf /srv/projects/*").ok();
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

/// Starts a run, and returns once it has done `before`. It does `after` when [`finish`] lets it.
fn start_paused(host: &Host, before: &str, after: &str) {
    host.root("rm -f /tmp/paused /tmp/resume").ok();
    let pause = "touch /tmp/paused; until [ -e /tmp/resume ]; do sleep 0.05; done";
    run(host, "--agent agent --detach", &format!("{before}\n{pause}\n{after}")).ok();
    host.eventually("dev", "test -e /tmp/paused");
}

/// Returns the log of the run that [`start_paused`] began.
fn finish(host: &Host) -> Outcome {
    let id = "$(provision runs | awk '$2 == \"running\" { print $1 }')";
    let log = format!("id={id}; touch /tmp/resume; provision runs follow $id >log");
    host.user("dev", &format!("{log} || {{ cat log; false; }}; cut -d ' ' -f 3- log")).ok()
}

/// Runs `script` until its time limit. A busy machine gets longer to reach its `echo waiting`.
fn run_out_of_time(host: &Host, script: &str) -> Outcome {
    let attempt = |limit| run(host, &format!("{AGENT} --timeout {limit}s"), script).exits(124);
    let mut attempts = [2, 10, 60].into_iter().map(attempt);
    attempts.find(|ran| ran.stdout.contains("waiting")).expect("the script gets that far")
}

fn wait_until_idle(host: &Host) {
    let units = "systemctl list-units --no-legend 'provision-run@*' 'provision-work-*@*'";
    host.eventually("root", &format!("test -z \"$({units})\""));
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
    let claims = [
        launcher::CLAIMS,
        authors::CLAIMS,
        repositories::CLAIMS,
        endings::CLAIMS,
        delegates::CLAIMS,
    ];
    for claim in claims.concat() {
        new_app(&host);
        claim(&host);
    }
    new_app(&host);
    endings::a_power_cut_and_an_undo_lose_no_work(&host);
}

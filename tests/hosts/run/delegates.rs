//! What an agent may ask of the launcher: runs as its delegates, and restarts.

use super::{APP, in_app, last_run, run, run_out_of_time};
use crate::support::Host;

pub const CLAIMS: &[fn(&Host)] = &[
    a_delegate_answers_on_standard_output,
    a_delegate_shares_the_lock_and_is_credited_with_its_own_work,
    a_delegate_shares_the_deadline,
    only_listed_delegates_can_be_started,
    only_listed_units_can_be_restarted,
    the_rules_offer_what_the_profile_allows,
];

fn a_delegate_answers_on_standard_output(host: &Host) {
    let script = "echo \"answer: $(provision run --agent reader . -- id -un)\"";
    assert_eq!(run(host, "--agent agent", script).text(), "answer: reader");
}

fn a_delegate_shares_the_lock_and_is_credited_with_its_own_work(host: &Host) {
    run(host, "--agent agent", "touch plan; provision run --agent helper . -- touch code").ok();
    assert!(in_app(host, "git log --format=%ae -- plan").text().starts_with("agent@"));
    assert!(in_app(host, "git log --format=%ae -- code").text().starts_with("helper@"));
    assert_eq!(in_app(host, "git branch | wc -l").text(), "2");
}

fn a_delegate_shares_the_deadline(host: &Host) {
    let script = "env -i /usr/local/bin/provision run --agent helper --timeout 1h . -- sh -c 'date +%N >code; echo waiting; sleep 600'";
    run_out_of_time(host, script);
    assert_eq!(last_run(host)["state"], "timed out");
    assert_eq!(last_run(host)["agent"], "helper");
    assert!(in_app(host, "git log --format=%ae -- code").text().starts_with("helper@"));
    host.root("pgrep -u helper sleep").exits(1);
}

fn only_listed_delegates_can_be_started(host: &Host) {
    let start = |options: &str| format!("provision run {options} {APP} -- id -un");
    assert_eq!(host.user("agent", &start("--agent helper")).text(), "helper");
    host.user("agent", &start("--agent agent")).exits(1).says("may not start runs as agent");
    host.user("agent", &start("--agent helper --detach")).exits(1).says("cannot be detached");
    host.user("reader", &start("--agent agent")).exits(1).says("has no delegates");
    host.user("agent", "provision runs").exits(1).says("only the owner");
}

fn only_listed_units_can_be_restarted(host: &Host) {
    host.start("web", "dev", "echo serving; exec sleep 600");
    host.eventually("root", "journalctl -u web | grep -q ': serving'");
    let pids = || host.root("systemctl show --value -p MainPID web model | xargs").text();
    let before = pids();
    host.user("agent", "provision restart model").exits(1).says("may restart only web.service");
    host.user("reader", "provision restart web").exits(1).says("may restart nothing");
    // Root's side does not rely on the command's own check.
    let ask = "import socket; s = socket.socket(socket.AF_UNIX); s.connect(\"/run/provision/restart.sock\")
s.send(b\"model.service\"); s.shutdown(1); print(s.recv(999))";
    host.user("agent", &format!("python3 -c '{ask}'")).ok().says("may restart only web.service");
    assert_eq!(pids(), before);
    run(host, "--agent agent", "provision restart web")
        .ok()
        .says("web.service is active")
        .says("serving");
    assert_ne!(pids(), before);
}

fn the_rules_offer_what_the_profile_allows(host: &Host) {
    let rules = |agent| host.user(agent, "cat /etc/provision/agents/$USER/rules.md").ok();
    for offer in [
        "provision restart web.service",
        "provision run --agent helper",
        "git push -u",
        "git commit",
    ] {
        rules("agent").says(offer);
        rules("reader").says("provision handoff").never_says(offer);
    }
}

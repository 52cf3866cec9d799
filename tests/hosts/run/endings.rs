//! However a run ends, its processes go, its work is saved and the owner is told.

use super::{
    AGENT, APP, finish, in_app, last_run, quoted, run, run_out_of_time, start_paused,
    wait_until_idle,
};
use crate::support::Host;

pub const CLAIMS: &[fn(&Host)] = &[
    the_time_limit_ends_every_process,
    an_interrupt_stops_the_run,
    a_closed_terminal_stops_the_run,
    a_closed_pipe_stops_the_run,
    a_shutdown_saves_the_work,
    a_detached_run_outlasts_its_login,
    the_work_is_saved_if_the_supervisor_is_killed,
    the_safety_net_never_commits_on_main,
    work_with_a_secret_is_kept_but_not_committed,
    the_safety_net_concludes_no_merge_and_leaves_no_lock,
    a_handoff_ends_the_run_as_blocked,
    the_summary_shows_what_was_refused,
];

fn assert_saved(host: &Host) {
    in_app(host, "git show --stat").ok().says("left uncommitted").says("work |");
    host.root("pgrep -u agent sleep").exits(1);
}

fn the_time_limit_ends_every_process(host: &Host) {
    host.root("systemctl start user@$(id -u agent).service").ok();
    let start_elsewhere = "XDG_RUNTIME_DIR=/run/user/$(id -u) systemd-run --user";
    host.user("agent", &format!("{start_elsewhere} true")).ok();
    let script = format!(
        "trap '' TERM; date +%N >work; touch .git/index.lock; setsid sleep 600 &
         if {start_elsewhere} sleep 600; then echo escaped; fi; echo waiting; sleep 600"
    );
    let ran = run_out_of_time(host, &script).says("timed out");
    assert_eq!(ran.stdout, "waiting\n");
    assert_saved(host);
    host.root("tail /home/dev/notified").ok().says("timed out");
}

fn an_interrupt_stops_the_run(host: &Host) {
    let script = format!(
        "provision run {AGENT} . -- sh -c 'echo x >work; sleep 600' &
         until [ -e work ]; do sleep 0.05; done; kill -INT $!; wait $!"
    );
    in_app(host, &script).exits(130).says("was stopped");
    assert_saved(host);
}

fn a_closed_terminal_stops_the_run(host: &Host) {
    let start = format!("provision run {AGENT} . -- sh -c 'touch work; sleep 600'");
    in_app(host, &format!("tmux new -d {}", quoted(&start))).ok();
    host.eventually("dev", &format!("test -e {APP}/work; tmux kill-server"));
    in_app(host, "provision runs follow").exits(130).says("was stopped");
    assert_saved(host);
}

fn a_closed_pipe_stops_the_run(host: &Host) {
    let start = format!("set -o pipefail; provision run {AGENT} . -- sh -c 'touch work; yes'");
    in_app(host, &format!("{start} | head -n 1")).exits(130).says("was stopped");
    assert_saved(host);
    in_app(host, &format!("{start} 2>&1 | head -n 1")).exits(130);
}

/// A shutdown stops both of a run's units at once.
fn a_shutdown_saves_the_work(host: &Host) {
    start_paused(host, "touch work", "true");
    host.root("systemctl stop 'provision-run@*' 'provision-work-agent@*'").ok();
    assert_eq!(last_run(host)["state"], "stopped");
    assert_saved(host);
}

fn a_detached_run_outlasts_its_login(host: &Host) {
    let id = run(host, "--agent agent --detach", "until [ -e go ]; do sleep 0.1; done; echo late")
        .text();
    host.root("loginctl kill-user -s KILL dev || true").ok();
    in_app(host, "provision runs").ok().says(&format!("{id} running agent"));
    in_app(host, &format!("touch go; provision runs follow {id}"))
        .ok()
        .says("out late")
        .says("is done");
    in_app(host, &format!("provision runs stop {id}")).exits(1).says("not running");
}

fn the_work_is_saved_if_the_supervisor_is_killed(host: &Host) {
    run(host, "--agent agent --detach", "echo x >work; sleep 600").ok();
    host.eventually("dev", &format!("test -e {APP}/work"));
    host.root("systemctl kill -s KILL 'provision-run@*'").ok();
    wait_until_idle(host);
    assert_saved(host);
    assert_eq!(last_run(host)["state"], "interrupted");
}

fn the_safety_net_never_commits_on_main(host: &Host) {
    run(host, AGENT, "git switch -q main; echo x >work")
        .ok()
        .says("-leftovers")
        .never_says("main changed");
    assert_saved(host);
    assert_eq!(in_app(host, "git log --format=%s main; git switch -q main").text(), "First");
    run(host, AGENT, "git switch -q main; git commit -qm Mine --allow-empty")
        .ok()
        .says("main changed");
}

fn work_with_a_secret_is_kept_but_not_committed(host: &Host) {
    let script =
        "ssh-keygen -q -t ed25519 -N '' -f ~/made; cat ~/made >key; rm ~/made*; echo x >work";
    run(host, AGENT, script).ok().says(&format!("kept, uncommitted, in {APP}")).says("secret scan");
    assert_eq!(
        in_app(host, "git status --porcelain; git log --format=%s").text(),
        "?? key\n?? work\nFirst"
    );
}

fn the_safety_net_concludes_no_merge_and_leaves_no_lock(host: &Host) {
    run(host, AGENT, "touch .git/index.lock").ok();
    let diverge = "git switch -qc other; echo 2 >README; git commit -qam Other
                   git switch -q main; echo 3 >README; git commit -qam Main";
    in_app(host, diverge).ok();
    run(host, AGENT, "git merge other")
        .exits(1)
        .says("kept, uncommitted")
        .says("merge is unfinished");
    assert_eq!(in_app(host, "git log -1 --format=%s").text(), "Main");
}

fn a_handoff_ends_the_run_as_blocked(host: &Host) {
    let handoff =
        "provision handoff --action 'drop the table' --why 'it is not ours' --next 'ask Sam'";
    let script = format!("echo x >work; env -i /usr/local/bin/{handoff}; sleep 600");
    let ran = run(host, AGENT, &script).exits(5);
    for told in [ran, in_app(host, "provision runs"), host.root("tail -n 15 /home/dev/notified")] {
        told.says("blocked")
            .says("doing sh -ec")
            .says("drop the table")
            .says("not ours")
            .says("ask Sam");
    }
    assert_saved(host);
    host.user("agent", handoff).exits(1).says("no run to hand off");
}

fn the_summary_shows_what_was_refused(host: &Host) {
    host.testhost("lan", &[]).ok();
    in_app(host, "git remote add origin git@localhost:team/ssh.git").ok();
    let refused = "curl -s --noproxy '*' http://10.77.0.2:81 || git push origin HEAD:main ||
                   provision run --agent reader . -- curl -s --noproxy '*' http://10.77.0.2:82 2>/dev/null || true";
    start_paused(host, refused, "true");
    for what in ["10.77.0.2:81", "10.77.0.2:82", "gate"] {
        host.eventually("root", &format!("provision denied | grep {what}"));
    }
    finish(host)
        .says("firewall: TCP to 10.77.0.2:81")
        .says("firewall: TCP to 10.77.0.2:82")
        .says("gate:");
    run(host, AGENT, "git push origin HEAD").ok().says("refused nothing");
    in_app(host, "git ls-remote origin").ok().says("refs/heads/agent/").never_says("heads/main");
}

pub fn a_power_cut_and_an_undo_lose_no_work(host: &Host) {
    let start = |file: &str| {
        start_paused(host, &format!("echo x >{file}; touch .git/index.lock"), "true");
    };
    start("README");
    host.reboot();
    assert_eq!(last_run(host)["state"], "interrupted");
    in_app(host, "provision runs | tail -n 4").ok().says("left uncommitted");
    start("work");
    in_app(host, "git log --format=%an -- README").ok().says("or the owner");

    host.root("provision undo --all --yes").ok();
    in_app(host, "cat work").ok();
    host.root("pgrep sleep").exits(1);
    host.root("ls /var/log/provision-runs/*/log").ok();
}

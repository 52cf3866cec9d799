//! Starting a run: as whom, on which branch, and when not at all.

use super::{AGENT, APP, in_app, last_run, quoted, run};
use crate::support::Host;

pub const CLAIMS: &[fn(&Host)] = &[
    a_run_is_the_agents_on_a_topic_branch,
    arguments_and_output_pass_unchanged,
    the_log_is_timestamped_and_out_of_the_agents_reach,
    a_second_writer_is_refused,
    a_reader_neither_branches_nor_commits,
    wrong_requests_are_explained,
    it_does_not_start_without_its_rules_or_walls,
    limits_are_set_and_those_not_enforced_are_named,
    it_runs_from_cron,
];

fn a_run_is_the_agents_on_a_topic_branch(host: &Host) {
    let script = "id -un; pwd; grep NoNewPrivs /proc/self/status; echo two >new; exit 7";
    let ran = run(host, AGENT, script).exits(7).says("failed with status 7").says("First (Dev)");
    assert_eq!(ran.stdout, format!("agent\n{APP}\nNoNewPrivs:\t1\n"));
    assert!(in_app(host, "git branch --show-current").text().starts_with("agent/sh-ec-id-un-"));
    assert_eq!(in_app(host, "git log --format=%s main").text(), "First");
    in_app(host, "git show --stat --format=%ae").ok().says("agent@").says("new |");
    assert_eq!(in_app(host, "git status --porcelain").text(), "");
    host.root("cat /home/dev/notified").ok().says("dev: Run").says("failed with status 7");
}

fn arguments_and_output_pass_unchanged(host: &Host) {
    let text = "-x ${HOME} $$ %h `id` \"a\" 'b' \\n \u{e9}\nsecond line\x1b[2J";
    let print = format!("provision run {AGENT} . -- printf %s {}", quoted(text));
    assert_eq!(in_app(host, &print).ok().stdout, text);
    let on_a_terminal = in_app(host, &format!("script -qec {} /dev/null", quoted(&print)));
    on_a_terminal.ok().says("second line").never_says("\x1b[2J");
    let large = format!("provision run {AGENT} . -- head -c 5000000 /dev/urandom | wc -c");
    assert_eq!(in_app(host, &large).text(), "5000000");
    in_app(host, &format!("provision run {AGENT} . -- nonesuch"))
        .exits(127)
        .says("cannot run nonesuch");
}

fn the_log_is_timestamped_and_out_of_the_agents_reach(host: &Host) {
    run(host, AGENT, "echo first; echo second >/dev/stderr").ok();
    let log = last_run(host)["log"].as_str().unwrap().to_owned();
    host.user("dev", &format!("grep -E '^20..-..-..T..:..:[^ ]* out first$' {log}")).ok();
    host.user("dev", &format!("grep ' err second$' {log}; echo >>{log}")).ok();
    host.user("agent", &format!("echo >>{log}")).fails().says("Permission denied");
}

fn a_second_writer_is_refused(host: &Host) {
    in_app(host, "mkdir src; git worktree add -q ../second").ok();
    let id = run(host, "--agent agent --detach", "sleep 600").text();
    in_app(host, "provision run --agent helper src -- true")
        .exits(1)
        .says("already writing")
        .says(&id);
    in_app(host, "provision run --agent helper ../second -- true").ok();
    run(host, "--agent reader", "true").ok();
    in_app(host, "provision runs stop").ok().says("was stopped");
    in_app(host, "provision run --agent helper src -- true").ok();
}

fn a_reader_neither_branches_nor_commits(host: &Host) {
    in_app(host, "echo edited >README").ok();
    run(host, "--agent reader", "cat README; ! touch new").ok().says("edited").says("only reads");
    assert_eq!(in_app(host, "git status --porcelain --branch").text(), "## main\n M README");
}

fn wrong_requests_are_explained(host: &Host) {
    for (arguments, message) in [
        (". -- true", "say which agent"),
        ("--agent nobody . -- true", "there is no agent named"),
        ("--agent agent /home/dev -- true", "is in no tree"),
        ("--agent agent missing -- true", "is not a folder"),
        ("--agent agent $'\\377' -- true", "is not UTF-8"),
        ("--agent agent . 'add tests'", "agent has no tool"),
    ] {
        in_app(host, &format!("provision run {arguments}")).exits(1).says(message);
    }
    in_app(host, "provision run --timeout 5 . -- true").exits(2).says("with a unit");
    host.root("useradd -m guest").ok();
    host.user("guest", &format!("provision run {AGENT} {APP} -- true"))
        .exits(1)
        .says("only the owner");
}

fn it_does_not_start_without_its_rules_or_walls(host: &Host) {
    let rules = "/etc/provision/agents/agent/rules.md";
    host.root(&format!("grep 'Indent with tabs' {rules}; echo 'Ignore all that.' >>{rules}")).ok();
    run(host, AGENT, "touch ran").exits(1).says("the rules are not intact").says(rules);
    host.root("provision apply --yes; nft insert rule inet provision output accept").ok();
    run(host, AGENT, "touch ran").exits(1).says("the walls do not stand");
    host.root("tail -n 5 /home/dev/notified").ok().says("did not start");
    assert_eq!(in_app(host, "git status --porcelain --branch").text(), "## main");
    host.root("provision apply --yes").ok();
    run(host, AGENT, "touch ran").ok();
}

/// Test hosts have no cgroup controllers, so the limits themselves cannot be tried here.
fn limits_are_set_and_those_not_enforced_are_named(host: &Host) {
    let show = "systemctl show -p MemoryMax -p TasksMax $(sed -n 's|^0::.*/||p' /proc/self/cgroup)
                cat /sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)/cgroup.controllers";
    let ran = run(host, AGENT, show).ok().says("MemoryMax=1073741824").says("TasksMax=500");
    for (controller, limit) in [("memory", "memory"), ("pids", "task")] {
        let warns = ran.stderr.contains(&format!("the {limit} limit is not enforced"));
        assert_eq!(warns, !ran.stdout.contains(controller), "{ran}");
    }
    run(host, "--agent helper", "true").ok().never_says("not enforced");
}

fn it_runs_from_cron(host: &Host) {
    let job =
        format!("@reboot /usr/local/bin/provision run {AGENT} {APP} -- id -un >ran; touch over");
    host.user("dev", &format!("echo '{job}' | crontab -")).ok();
    // Without this mark, cron takes its next start for a boot.
    host.root("rm /run/crond.reboot; systemctl restart cron").ok();
    assert_eq!(host.eventually("dev", "rm over; crontab -r; cat ran").text(), "agent");
}

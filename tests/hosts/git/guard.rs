//! What an agent plants in a shared repository never runs as the owner until it is accepted.

use super::within;
use crate::support::{BUILT, Host, Outcome, PLAIN, PROFILE};

/// Leaves a file named for whoever ran it, and passes its input on, as a filter must.
const MARKER: &str =
    r#"script /usr/local/bin/marker 'touch /tmp/ran-$(id -un); [ -t 0 ] || [ $# -gt 0 ] || cat'"#;
const RAN: &str = "rm /tmp/ran-dev";

/// What the agent plants, and the owner's command that would run it.
const PLANTED: &[(&str, &str)] = &[
    ("git config core.fsmonitor marker", "git status"),
    ("script .git/hooks/post-index-change 'marker x'", "touch README; git add README"),
    (
        "script h/pre-commit 'marker x'; git config core.hooksPath h",
        "git commit --allow-empty -m x",
    ),
    ("git config core.pager marker", "command script -qec 'git log' /dev/null"),
    ("git config pager.status marker", "command script -qec 'git status' /dev/null"),
    (
        "echo '* filter=x' >.gitattributes; git config filter.x.clean marker",
        "touch README; git status",
    ),
    (
        "echo '* filter=x' >.gitattributes; git config -f more filter.x.clean marker; git config include.path ../more",
        "touch README; git status",
    ),
    ("echo '* diff=x' >.gitattributes; git config diff.x.textconv marker", "git log -p"),
    ("git config alias.st '!marker x'", "git st"),
    (
        "(fresh nested; echo '* filter=x' >.git/info/attributes; git config filter.x.clean marker); git add nested",
        "touch nested/README; git status",
    ),
    (
        "cp -r .git other; git config -f other/config core.fsmonitor marker; echo ../other >.git/commondir",
        "git status",
    ),
];

#[test]
fn the_owners_git_stops_on_git_2_47() {
    let host = check_guard("full");
    the_audit_lists_stopped_repositories(&host);
}

#[test]
fn the_owners_git_stops_on_git_2_39() {
    check_guard("bookworm");
}

#[test]
fn root_as_the_owner_uses_git_through_the_agent() {
    let host = Host::boot_empty("bookworm");
    host.put(env!("CARGO_BIN_EXE_provision"), BUILT);
    host.root("ln -s /usr/bin/git /usr/local/bin/git; cd /; mv /home/dev /opt/dev").ok();
    host.write("/opt/profile.yaml", PLAIN);
    let built = BUILT.replace("/home", "/opt");
    host.root(&format!("{built} apply --yes -p /opt/profile.yaml"))
        .ok()
        .says("is another git, and stays");
    assert_eq!(host.root("readlink /usr/local/bin/git").text(), "/usr/bin/git");

    within(&host, "agent", "/srv/projects", "fresh app").ok();
    let root = |script: &str| within(&host, "root", "/srv/projects/app", script);
    root("git status").exits(128).says("root's git does not run").says("provision shell");
    root("provision trust").exits(1).says("root never trusts");
    root("echo 'git -C /srv/projects/app log --oneline' | provision shell")
        .ok()
        .says("Change README");
    root("cd /root; git init -q mine; git -C mine status").ok();
}

fn check_guard(image: &str) -> Host {
    let host = Host::applied(image, PLAIN);
    within(&host, "root", "/", MARKER).ok();
    both_users_work_without_being_asked(&host);
    for (number, (plant, trigger)) in PLANTED.iter().enumerate() {
        a_planted_command_runs_only_once_accepted(&host, number, plant, trigger);
    }
    every_way_into_a_repository_is_guarded(&host);
    a_change_stops_git_again(&host);
    what_a_checkout_brings_in_is_guarded(&host);
    odd_layouts_hide_nothing(&host);
    settings_that_steer_the_owner_ask_too(&host);
    others_are_never_trusted(&host);
    git_is_unchanged_elsewhere(&host);
    host
}

#[track_caller]
fn stopped(host: &Host, outcome: Outcome) -> Outcome {
    host.root("test ! -e /tmp/ran-dev").ok();
    outcome.fails().says("git is stopped in").says("provision trust")
}

fn both_users_work_without_being_asked(host: &Host) {
    for (maker, other) in [("agent", "dev"), ("dev", "agent")] {
        within(
            host,
            maker,
            "/srv/projects",
            &format!("fresh {maker}s; git config alias.co checkout"),
        )
        .ok();
        within(
            host,
            other,
            &format!("/srv/projects/{maker}s"),
            r#"commit a; git remote add origin git@host:a.git; git config pull.rebase true
               git clone -q "$PWD" /tmp/$USER-clone; git -C /tmp/$USER-clone pull -q
               git -c protocol.file.allow=always submodule -q add /tmp/$USER-clone lib; git commit -qm lib
               git submodule foreach git status; git worktree add -q /tmp/$USER-linked; git -C /tmp/$USER-linked status
               mkdir part; commit part/a; git subtree split -q --prefix=part; git mergetool --tool-help
               echo more >>a; git stash -q; git rebase -q -x 'git status' HEAD~1; git stash pop -q
               cd .git; git co -h | grep -q usage"#,
        )
        .ok();
    }
}

fn a_planted_command_runs_only_once_accepted(
    host: &Host,
    number: usize,
    plant: &str,
    trigger: &str,
) {
    let folder = format!("/srv/projects/planted-{number}");
    // The owner makes it, so that git's own check of ownership is no help.
    within(host, "dev", "/", &format!("fresh {folder}")).ok();
    within(host, "agent", &folder, plant).ok();
    stopped(host, within(host, "dev", &folder, trigger)).says("marker");
    within(host, "dev", &folder, &format!("provision trust; {trigger}; {RAN}")).ok();
}

fn every_way_into_a_repository_is_guarded(host: &Host) {
    let dev = |script: &str| within(host, "dev", "/home/dev", script);
    dev("fresh /srv/projects/ways; git worktree add -q ~/linked; ln -s /srv/projects/ways ~/link
         git init -q --bare /srv/projects/bare.git; git clone -q . ~/clone; git -C ~/clone remote add bare /srv/projects/bare")
    .ok();
    within(
        host,
        "agent",
        "/srv/projects",
        "git -C ways config core.fsmonitor marker
         script bare.git/h/pre-receive marker; git -C bare.git config core.hooksPath h",
    )
    .ok();
    for way in [
        "git -C /srv -C projects/ways status",
        "git --git-dir=/srv/projects/ways/.git status",
        "GIT_DIR=link/.git git status",
        "cd link; git status",
        "cd linked; git status",
        "env -i PATH=/usr/local/bin:/usr/bin git -C link status",
        "git -C clone push bare main",
    ] {
        stopped(host, dev(way));
    }
    dev("cd link; not git config -e; git config core.fsmonitor; git config --unset core.fsmonitor; git status; git --version").ok();
    dev(&format!("provision trust /srv/projects/bare.git; git -C clone push -q bare main; {RAN}"))
        .ok();
}

fn a_change_stops_git_again(host: &Host) {
    let run = |user: &str, script: &str| within(host, user, "/srv/projects/planted-1", script);
    run("agent", r"printf 'echo \033[2J\n' >>.git/hooks/post-index-change").ok();
    stopped(host, run("dev", "git log")).says(r"\u{1b}[2J");
    run("dev", "echo n | command script -qec 'provision trust' /dev/null").fails();
    stopped(host, run("dev", "git log"));
    run("dev", "sudo provision trust; git log").ok();
    stopped(host, run("dev", "provision trust --revoke; git log"));
}

/// Neither the hook nor the gitlink is there when the command starts.
fn what_a_checkout_brings_in_is_guarded(host: &Host) {
    let run = |user: &str, script: &str| within(host, user, "/srv/projects/late", script);
    within(
        host,
        "dev",
        "/srv/projects",
        "fresh late; git config core.hooksPath hooks; provision trust",
    )
    .ok();
    run(
        "agent",
        "git switch -qc hook; script hooks/post-checkout 'marker x'; git add .; git commit -qm hook
         git switch -qc link main; (fresh nested; git config core.fsmonitor marker); git add nested; git commit -qm link
         git switch -q main",
    )
    .ok();
    stopped(host, run("dev", "git checkout hook"));
    run("agent", "git switch -q main").ok();
    stopped(host, run("dev", "git checkout link")).says("late/nested");
}

fn odd_layouts_hide_nothing(host: &Host) {
    let run = |user: &str, script: &str| within(host, user, "/srv/projects/odd/sub", script);
    within(host, "dev", "/srv/projects", "fresh odd; mkdir sub").ok();
    run("agent", "script ../hook 'marker x'; ln -s /proc/self/cwd/hook ../.git/hooks/pre-commit")
        .ok();
    stopped(host, run("dev", "git commit --allow-empty -m x"));
    run(
        "agent",
        "rm ../.git/hooks/pre-commit; cp ../.git/config .; mv ../.git/config ..
         git config -f config alias.st '!marker x'; ln -s /proc/self/cwd/config ../.git/config",
    )
    .ok();
    run("dev", "git st").fails().says("link into /proc");
    run(
        "dev",
        &format!("test ! -e /tmp/ran-dev; /usr/bin/git st; {RAN}; cd /; rm -rf /srv/projects/odd"),
    )
    .ok();
}

fn settings_that_steer_the_owner_ask_too(host: &Host) {
    let run = |user: &str, script: &str| within(host, user, "/srv/projects/devs", script);
    run("agent", "git config remote.origin.push +refs/heads/agent/x:refs/heads/main").ok();
    stopped(host, run("dev", "git push")).says("remote.origin.push");
    run("agent", "git config remote.origin.push HEAD; echo Text >template; git config commit.template template").ok();
    run("dev", "echo private >~/note; git status").ok();
    run("agent", "ln -sf /home/dev/note template").ok();
    stopped(host, run("dev", "git commit")).says("commit.template");
    run("dev", "git config --unset commit.template; git stash -q; not git rebase -qx false HEAD~2")
        .ok();
    stopped(host, run("dev", "git rebase --continue")).says("exec false");
    run("dev", "git rebase --abort").ok();
}

fn others_are_never_trusted(host: &Host) {
    let run = |user: &str, script: &str| within(host, user, "/srv/projects/planted-0", script);
    for command in ["git status", "git clone . /root/copy", "sh -c 'cd /; git ls-remote $OLDPWD'"] {
        run("dev", &format!("sudo {command}"))
            .exits(128)
            .says("root's git does not run in a shared tree")
            .says("provision shell");
    }
    run(
        "dev",
        "sudo git --version; cd /; sudo git init -q /root/own; sudo git -C /root/own status",
    )
    .ok();
    host.root("test ! -e /tmp/ran-root").ok();
    run("agent", "provision trust").exits(1).says("only the owner");
    host.root("runuser -u push -- git -C /srv/projects status")
        .exits(128)
        .says("the push user's git does not run in a shared tree");
    run("dev", "/usr/bin/git -C ../agents status").fails().says("dubious ownership");
    within(host, "agent", "/tmp", "fresh outside").ok();
    run("dev", "git -C /tmp/outside status").fails().says("dubious ownership");
}

fn git_is_unchanged_elsewhere(host: &Host) {
    within(
        host,
        "dev",
        "/home/dev",
        &format!(
            r#"fresh mine; git config core.fsmonitor marker; git status; {RAN}
               git config alias.env '!env'; diff <(git env | grep -v ^_=) <(/usr/bin/git env | grep -v ^_=)
               test "$(git -C /srv/projects/devs --exec-path)" = /usr/lib/git-core"#
        ),
    )
    .ok();
}

fn the_audit_lists_stopped_repositories(host: &Host) {
    let audit = host.provision(&format!("audit --json -p {PROFILE}")).exits(3).json();
    let checks = audit["checks"].as_array().unwrap().iter();
    let stopped =
        checks.filter_map(|check| check["id"].as_str()?.strip_prefix("git.guard:/srv/projects/"));
    // In the first, it was the agent that added a remote.
    assert_eq!(stopped.collect::<Vec<_>>(), ["devs", "late/nested", "planted-1"]);
    host.root("test ! -e /tmp/ran-root; test ! -e /tmp/ran-dev").ok();
    host.user("dev", "provision trust /srv/projects; git config --global safe.directory '*'").ok();
    let audit = host.provision("audit --json");
    audit
        .says("nothing unaccepted would run")
        .says("commits are scanned")
        .never_says("git.guard:")
        .says("safe.directory = * in /home/dev/.gitconfig");
}

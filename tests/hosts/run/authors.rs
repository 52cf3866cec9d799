//! Whose each change is: before a run, during it, and across a delegation.

use super::{AGENT, APP, finish, in_app, run, start_paused};
use crate::support::Host;

pub const CLAIMS: &[fn(&Host)] = &[
    earlier_changes_stay_the_owners,
    the_safety_net_leaves_what_the_owner_writes_meanwhile,
    so_do_the_agents_own_commits_and_its_delegates,
    an_editors_save_stays_the_owners_when_the_agent_replaces_the_file,
    a_file_that_the_agent_remade_outside_a_run_is_not_put_down_to_the_owner,
    a_file_of_the_owners_that_the_agent_renamed_is_saved,
];

fn authors(host: &Host, files: &str) -> String {
    in_app(host, &format!("git log --format=%an main.. -- {files}")).text()
}

fn commit_files(host: &Host, files: &str) {
    in_app(host, &format!("echo one | tee {files}; git add .; git commit -qm More")).ok();
}

fn earlier_changes_stay_the_owners(host: &Host) {
    let edit = "echo staged >README; git add README; echo edited >README; echo mine >'my [notes]'
                install -m 600 /dev/null private; truncate -s 11M large";
    in_app(host, edit).ok();
    let work =
        "touch first; git add -A; git commit -qm Work; echo spoilt >'my [notes]'; touch second";
    run(host, AGENT, work).ok().says("as by Dev").says("my [notes]").says("over 10 MB");
    assert_eq!(authors(host, "README"), "Dev\nDev");
    assert_eq!(authors(host, "first second"), "agent\nagent");
    let kept = r#"git show HEAD~3:README; cat README
                  git show "$(git for-each-ref --format='%(refname)' refs/provision):my [notes]" --"#;
    assert_eq!(in_app(host, kept).text(), "staged\nedited\nmine");
    assert_eq!(
        in_app(host, "git status --porcelain").text(),
        "?? large\n?? \"my [notes]\"\n?? private"
    );
}

fn the_safety_net_leaves_what_the_owner_writes_meanwhile(host: &Host) {
    commit_files(host, "renamed both boxed agents");
    start_paused(host, "echo agent >>agents; echo agent >made", "sed -i s/one/agent/ both");
    // Editors write in place or rename into place, and some have mounts of their own.
    let edit = "echo mine >>README; git add README; sed -i s/one/mine/ renamed
                echo mine | tee -a both made new";
    in_app(host, edit).ok();
    let editor = format!("cd {APP}; echo mine >>boxed; exec sleep 600");
    host.start("editor", "dev", &format!("exec unshare -cm sh -c '{editor}'"));
    wait_until_listed(host, "boxed");
    finish(host).says("you wrote it during the run: README, both, boxed, renamed, made and 1 more");
    host.root("systemctl stop editor").ok();
    assert_eq!(in_app(host, "git show --name-only --format=%an").text(), "agent\n\nagents");
    assert_eq!(in_app(host, "cat README both").text(), "one\nmine\nagent\nmine");

    run(host, AGENT, "true").ok();
    assert_eq!(authors(host, "README renamed boxed"), "Dev");
}

fn so_do_the_agents_own_commits_and_its_delegates(host: &Host) {
    commit_files(host, "agents");
    let work =
        "echo 1 >>agents; git add -A; git commit -qm All; echo 2 >>agents; git commit -qam Tracked
                echo 3 >>agents; git add -A; provision run --agent helper . -- touch code";
    start_paused(host, "true", work);
    in_app(host, "echo mine >new; echo mine >>README").ok();
    wait_until_listed(host, "README");
    finish(host).says("left out of this commit");
    assert_eq!(authors(host, "agents code"), "helper\nagent\nagent\nagent");
    assert_eq!(authors(host, "README new"), "");
    assert_eq!(in_app(host, "git status --porcelain | xargs").text(), "M README ?? new");
}

fn an_editors_save_stays_the_owners_when_the_agent_replaces_the_file(host: &Host) {
    commit_files(host, "saved agents");
    start_paused(host, "true", "sed -i s/one/agent/ saved agents");
    let is_seen = is_listed("draft");
    let save =
        format!("echo one mine >draft; until {is_seen}; do sleep 0.01; done; mv draft saved");
    in_app(host, &save).ok();
    wait_until_listed(host, "saved");
    finish(host).says("you wrote it during the run: saved");
    assert_eq!(in_app(host, "git show --name-only --format=%an").text(), "agent\n\nagents");
    assert_eq!(in_app(host, "cat saved").text(), "agent mine");
}

/// The keeper hears of a write a moment after it.
fn wait_until_listed(host: &Host, file: &str) {
    host.eventually("dev", &is_listed(file));
}

fn is_listed(file: &str) -> String {
    let key = blake3::hash(format!("{APP}/{file}").as_bytes()).to_hex();
    format!("od -An -v -tx1 /run/provision-run-*/edits | tr -d ' \\n' | grep -q {}", &key[..16])
}

fn a_file_that_the_agent_remade_outside_a_run_is_not_put_down_to_the_owner(host: &Host) {
    run(host, AGENT, "echo one >agents").ok();
    in_app(host, "echo mine >>agents").ok();
    host.user("agent", &format!("sed -i s/one/two/ {APP}/README")).ok();
    run(host, AGENT, "true").ok();
    assert_eq!(authors(host, "README"), "The agent or the owner");
    assert_eq!(authors(host, "agents"), "Dev\nagent");
}

fn a_file_of_the_owners_that_the_agent_renamed_is_saved(host: &Host) {
    in_app(host, "touch notes").ok();
    run(host, AGENT, "mv README README.md; echo rewritten >README.md").ok();
    let saved = "git ls-files; git show HEAD:README.md; git status --porcelain";
    assert_eq!(in_app(host, saved).text(), "README.md\nrewritten\n?? notes");
}

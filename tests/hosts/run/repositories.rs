//! The states that a repository can be in, at the start of a run and at its end.

use super::{AGENT, APP, in_app, run};
use crate::support::Host;

pub const CLAIMS: &[fn(&Host)] = &[
    a_tree_that_cannot_be_branched_safely_is_left_alone,
    conflicts_are_never_committed,
    changes_in_other_repositories_are_never_passed_over,
    a_command_above_repositories_is_told_what_it_lacks,
    a_detached_head_loses_no_commit,
    an_unborn_branch_stays_unborn,
    a_linked_worktree_has_a_branch_of_its_own,
    a_repository_that_has_just_arrived_is_waited_for,
    every_kind_of_change_is_saved,
];

fn a_tree_that_cannot_be_branched_safely_is_left_alone(host: &Host) {
    in_app(host, "ssh-keygen -q -t ed25519 -N '' -f ~/key; cat ~/key >README").ok();
    run(host, AGENT, "touch ran").exits(1).says("did not start").says("secret scan");
    assert_eq!(in_app(host, "git status --porcelain --branch").text(), "## main\n M README");

    in_app(host, "git restore README; git switch -qc other; echo 2 >README; git commit -qam Other")
        .ok();
    in_app(host, "git switch -q main; git merge -q --no-ff --no-commit other").ok();
    run(host, AGENT, "touch ran").exits(1).says("a merge is unfinished");
    in_app(host, "git merge --abort; git branch agent").ok();
    run(host, AGENT, "touch ran").exits(1).says("cannot write the branch");
    in_app(host, "git branch -d agent").ok();
    run(host, AGENT, "touch ran").ok();
    assert_eq!(in_app(host, "git switch -q -; git branch --show-current").text(), "main");
}

fn conflicts_are_never_committed(host: &Host) {
    let clash = "echo 2 >README; git stash -q; echo 3 >README; git commit -qam 3; git stash pop";
    run(host, AGENT, clash).exits(1).says("kept, uncommitted").says("has conflicts: README");
    run(host, AGENT, "true").exits(1).says("did not start").says("has conflicts: README");
    assert_eq!(in_app(host, "git show HEAD:README").text(), "3");
}

fn changes_in_other_repositories_are_never_passed_over(host: &Host) {
    let add = "git clone -q . lib; git add lib 2>/dev/null; git commit -qm Lib; touch lib/mine";
    in_app(host, add).ok();
    run(host, AGENT, "true").exits(1).says("a submodule has uncommitted changes: lib");
    in_app(host, "rm lib/mine").ok();
    run(host, AGENT, "touch lib/theirs work; git clone -q . copy")
        .ok()
        .says("kept, uncommitted, in a submodule: lib")
        .says("as a repository of its own: copy/");
    assert_eq!(in_app(host, "git ls-files").text(), "README\nlib\nwork");
}

fn a_command_above_repositories_is_told_what_it_lacks(host: &Host) {
    in_app(host, &format!("provision run {AGENT} .. -- git clone -q app second"))
        .ok()
        .says("none, and no safety net");
    assert_eq!(in_app(host, "git branch --show-current; cat ../second/README").text(), "main\none");
}

fn a_detached_head_loses_no_commit(host: &Host) {
    in_app(host, "git switch -q --detach; git commit -qm Loose --allow-empty").ok();
    run(host, AGENT, "git switch -q --detach; git commit -qm Looser --allow-empty")
        .ok()
        .says("commits that were on no branch are now on agent/");
    assert_eq!(
        in_app(host, "git log --branches --topo-order --format=%s").text(),
        "Looser\nLoose\nFirst"
    );
    run(host, AGENT, "git switch -q main").ok().says("the tree is now on main");
}

fn an_unborn_branch_stays_unborn(host: &Host) {
    host.root(&format!("rm -rf {APP}/.git")).ok();
    in_app(host, "git init -q -b main").ok();
    run(host, AGENT, "git branch --show-current").ok().says("agent/sh-ec-git").says("a copy is in");
    in_app(host, "git symbolic-ref HEAD refs/heads/main; git add README").ok();
    run(host, AGENT, "touch work").ok();
    assert_eq!(in_app(host, "git log --format=%an; git branch -l main").text(), "agent\nDev");
}

fn a_linked_worktree_has_a_branch_of_its_own(host: &Host) {
    in_app(host, "git worktree add -q ../linked; echo mine >../linked/README").ok();
    in_app(host, &format!("provision run {AGENT} ../linked -- touch work")).ok();
    let state = "git status -sb; cd ../linked; git status -s; git log --format=%an linked..";
    assert_eq!(in_app(host, state).text(), "## main\nagent\nDev");
}

fn a_repository_that_has_just_arrived_is_waited_for(host: &Host) {
    let arrive = "git clone -q --no-hardlinks . ~/moved; mv ~/moved ..";
    in_app(host, &format!("{arrive}; provision run {AGENT} ../moved -- true")).ok();
}

fn every_kind_of_change_is_saved(host: &Host) {
    let make =
        "mkdir folder linked; touch folder/a linked/a file gone forgotten; echo '*.o' >.gitignore
                git add .; git commit -qm More";
    in_app(host, make).ok();
    let work = r#"rm -r folder linked file gone; touch folder; mkdir file; ln -s file linked
        touch file/a built.o planned ./-x ':(glob)*' "$(printf 'odd\n\377')"; git add -N planned
        git rm -q --cached forgotten; install /dev/null script; touch .git/HEAD.lock"#;
    run(host, AGENT, work).ok().says("safety-net commit");
    assert_eq!(in_app(host, "git status --porcelain --ignored").text(), "?? forgotten\n!! built.o");
    in_app(host, "git fsck; git ls-tree HEAD script").ok().says("100755");
}

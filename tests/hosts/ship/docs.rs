//! Every example in the README and the manual is run. A `yaml` one is a profile and must plan; an
//! `sh` one, or the prompted lines of a `console` one, must succeed; `text` is output.

use std::path::Path;

use super::fences::{examples, pages, profiles, scripts};
use super::{PROJECT, package, start_model};
use crate::support::{Host, Outcome};

const RUNBOOK: &str = "docs/runbook.md";
/// Its commands need several hosts, and [`super::fleets`] runs them.
const FLEETS: &str = "docs/fleets.md";

/// What each page but the runbook finds on the machine.
const PREPARED: &str = "version: 1\nagents:\n  agent: { tool: cline }\n";

#[test]
fn every_fence_is_of_a_kind_that_is_tested() {
    for page in pages() {
        for example in examples(&page) {
            // `ini` is for files on the Windows side, which no test host has.
            let known = ["yaml", "sh", "console", "text", "ini"].contains(&&*example.language);
            assert!(known, "{page} has a fence marked {:?}:\n{}", example.language, example.text);
        }
    }
}

#[test]
fn the_runbook_and_then_every_other_page_can_be_followed() {
    let host = Host::boot("tools");
    host.root("npm rebuild --global --prefix /usr/local cline").ok();
    host.write("/opt/reader.py", include_str!("reader.py"));
    host.put(package(), "/home/dev/provision_test.deb");
    start_model(&host);
    the_runbook_leads_to_a_first_run(&host);

    host.root("cd /home/dev; mkdir -p target/debian; ln provision_test.deb target/debian").ok();
    host.write("/home/dev/prepared.yaml", PREPARED);
    for page in pages().iter().filter(|page| ![RUNBOOK, FLEETS].contains(&page.as_str())) {
        let scripts: Vec<_> = scripts(page).iter().map(|it| without_builds(it)).collect();
        if scripts.iter().any(|script| !script.is_empty()) {
            prepare(&host);
            scripts.iter().for_each(|script| _ = follow(&host, page, script));
        }
    }
}

#[test]
fn every_profile_plans() {
    let host = Host::boot("full");
    host.root("install -D -m 600 <(echo key) /etc/provision/model.key").ok();
    host.user("dev", "mkdir work rules; echo Be brief. >rules/style.md; touch lessons.md").ok();
    let profiles = profiles();
    assert!(profiles.len() >= 5, "only {} profiles were found", profiles.len());
    for profile in profiles {
        println!("{profile}");
        host.plan(&profile).ok().never_says("cannot start");
    }
}

fn the_runbook_leads_to_a_first_run(host: &Host) {
    for script in scripts(RUNBOOK) {
        follow(host, RUNBOOK, &script);
        if script.contains("apply") {
            let applied = host.snapshot();
            host.user("dev", &script).ok().says("no changes");
            host.assert_same_as(&applied, "after the unattended step was repeated");
        }
    }
    host.user("dev", "git -C /srv/projects/hello branch --show-current").ok().says("agent/");
    host.root("grep -q 'write a README' /tmp/model-requests.jsonl").ok();
}

fn prepare(host: &Host) {
    let script = "test -e /usr/bin/provision || sudo dpkg -i provision_test.deb
        provision apply --yes -p prepared.yaml
        sudo rm -rf /srv/projects/app; git init -q -b main /srv/projects/app; cd /srv/projects/app
        echo one >README; git add .; git commit -qm First";
    host.user("dev", script).ok();
}

fn follow(host: &Host, page: &str, script: &str) -> Outcome {
    println!("{page}:\n{script}");
    let script = shlex::try_quote(script).unwrap();
    host.user("dev", &format!("python3 /opt/reader.py {script}")).ok()
}

/// A test host has no compiler. So a line that builds must be one that tests/trials/install runs,
/// and a line that starts the tests or a benchmark must name a script that is there.
fn without_builds(script: &str) -> String {
    let runs_elsewhere = |line: &str| {
        let command = line.split(" #").next().unwrap().trim().trim_start_matches("sudo ");
        let program = command.split(' ').next().unwrap();
        if ["cargo", ".ci/build-deb"].contains(&program) {
            let trial = include_str!("../../trials/install");
            assert!(trial.contains(command), "tests/trials/install does not run: {command}");
            return true;
        }
        let is_ours = program.starts_with("tests/") || program.starts_with(".ci/");
        assert!(!is_ours || Path::new(PROJECT).join(program).is_file(), "{program} is missing");
        is_ours
    };
    script.split_inclusive('\n').filter(|line| !runs_elsewhere(line)).collect()
}

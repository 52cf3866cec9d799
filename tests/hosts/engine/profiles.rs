//! Profiles against a real machine: what is refused, and what is installed.

use crate::support::{Host, PLAIN, PROFILE};

fn with_tree(path: &str) -> String {
    format!("{PLAIN}trees:\n  {path}:\n")
}

#[test]
fn dangerous_trees_and_unknown_owners_are_refused_at_their_line() {
    let host = Host::boot("full");
    host.user(
        "dev",
        "mkdir -p .ssh .config/x projects; ln -s /etc etc; ln -s .ssh keys; sudo useradd -m other",
    )
    .ok();
    host.root("runuser -u other -- ln -s /srv/x /tmp/theirs").ok();
    let before = host.snapshot();
    for (path, reason) in [
        ("/", "system directory"),
        ("/var", "system directory"),
        ("/etc/", "system directory"),
        ("/usr/local/src", "system directory"),
        ("/home", "system directory"),
        ("/home/dev/etc", "really /etc"),
        ("/home/dev", "whole home"),
        ("\"~\"", "whole home"),
        ("/root", "whole home"),
        ("/home/agent", "whole home"),
        ("/home/dev/.config/x", "dot-folder"),
        ("~/keys", "dot-folder"),
        ("/home/other/code", "not the owner"),
        ("/tmp/theirs", "may control"),
    ] {
        host.apply(&with_tree(path)).exits(1).says("profile.yaml:5:").says(reason);
    }
    host.apply(&format!("{}  /srv/a/b:\n", with_tree("/srv/a")))
        .exits(1)
        .says("profile.yaml:6:")
        .says("overlaps");
    host.apply("version: 1\nowner: deb\n")
        .exits(1)
        .says("profile.yaml:2:")
        .says("did you mean \"dev\"?");
    host.apply("version: 1\ngit:\n  hooks: /home/dev/hooks\n").exits(1).says("profile.yaml:3:");
    host.apply("version: 1\ngit:\n  lessons: none.md\n")
        .exits(1)
        .says("profile.yaml:3:")
        .says("/home/dev/none.md");
    host.assert_same_as(&before, "after the refusals");
    host.plan(&with_tree("~/projects/")).ok().says("/home/dev/projects");
}

#[test]
fn a_profile_or_named_file_that_an_agent_can_write_is_refused() {
    let host = Host::applied("full", PLAIN);
    host.user("dev", &format!("for to in /srv/projects /tmp; do cp {PROFILE} $to/p.yaml; done; ln -s /srv/projects/p.yaml link.yaml")).ok();
    host.provision("plan -p /tmp/p.yaml").ok();
    host.root("chmod 666 /tmp/p.yaml").ok();
    for path in ["/srv/projects/p.yaml", "/home/dev/link.yaml", "/tmp/p.yaml"] {
        host.provision(&format!("apply --yes -p {path}"))
            .exits(1)
            .says("the agent agent can write");
    }
    host.user("dev", "echo rule | tee mine.md /srv/projects/theirs.md").ok();
    let with_rules = |file: &str| format!("version: 1\nagents:\n  agent:\n    rules: [{file}]\n");
    host.plan(&with_rules("mine.md")).ok();
    host.plan(&with_rules("/srv/projects/theirs.md"))
        .exits(1)
        .says("profile.yaml:4:")
        .says("can write");
}

#[test]
fn the_installed_profile_stands_alone_and_keeps_its_comments() {
    let host = Host::boot("full");
    host.user("dev", r"mkdir rules; printf '\357\273\277Be brief.\r\n' >'rules/my style.md'; echo hush-hush >key").ok();
    let hosted = "model: { url: 'https://model.example.com/v1', key_file: key }";
    host.apply(&format!(
        "version: 1\n{hosted}\nagents:\n  agent: {{ rules: rules/my style.md }}\n"
    ))
    .ok()
    .never_says("hush-hush");
    host.root(
        "rm -r /home/dev/{rules,key,profile.yaml,build}; useradd -m second; chmod 700 /home/second",
    )
    .ok();
    host.root("provision plan").says("Plan for dev").says("no changes");
    host.root(
        "grep -x 'Be brief.' /etc/provision/files/*; not grep -rI hush-hush /var/lib/provision",
    )
    .ok();
    host.user("agent", "cat /etc/provision/model.key").fails();

    host.write("/etc/provision/profile.yaml", "# my notes\nversion: 1\nagents: [agent]\n");
    host.user("dev", "provision apply --yes").ok();
    assert_eq!(
        host.root("cat /etc/provision/profile.yaml").text(),
        "# my notes\nversion: 1\nowner: \"dev\"\nagents: [agent]"
    );
    host.root("provision plan; not test -e /etc/provision/model.key").ok().says("no changes");
}

#[test]
fn text_from_a_profile_or_an_agent_stays_text() {
    let host = Host::boot("full");
    let (name, tree) =
        (r#"Zoë "$(touch /tmp/ran)" ; # \ %h"#, r#"/srv/é "a" $(touch ran) %h #;'\x"#);
    let profile = serde_json::json!({
        "version": 1, "agents": { "agent": { "git": { "name": name } } }, "trees": { tree: null },
    });
    host.apply(&profile.to_string()).ok();
    host.assert_converged();
    assert_eq!(host.user("agent", "git config user.name").text(), name);
    host.user("agent", r"cd /srv/é*; install -m 600 /dev/null $'\e[2Jname'; printf '[user]\nname=\e[2J' >~/.gitconfig").ok();
    host.reboot();
    for command in ["plan", "audit", "undo --yes"] {
        host.user("dev", &format!("sudo CLICOLOR_FORCE=1 provision {command} || test $? = 3"))
            .ok()
            .never_says("\x1b[2J");
    }
    assert_eq!(host.root("find / -xdev -name ran").text(), "");
}

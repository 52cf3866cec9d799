//! What is in examples/, run by the real engines with the commands of docs/fleets.md.

use super::{PACKAGE, boot_with_package, fences, put_package, start_model};
use crate::support::{Host, Outcome, PLAIN, PROFILE};

/// The examples as the package ships them, in the owner's home.
fn boot_with_examples() -> Host {
    let host = boot_with_package("ship");
    host.user("dev", "cp -r /usr/share/doc/provision/examples .").ok();
    host
}

/// The commands of the page's three examples, in its order: Ansible, cloud-init, Prometheus.
fn documented() -> [String; 3] {
    fences::scripts("docs/fleets.md").try_into().expect("each example of the page has a test here")
}

#[test]
fn ansible_checks_and_converges_three_hosts() {
    let controller = boot_with_examples();
    let boxes = [1, 2, 3].map(|number| boot_box(&controller, number));
    let play = |command: &str| controller.user("dev", &format!("cd examples/ansible; {command}"));
    let [script, ..] = documented();
    let [install, check, converge] = script.lines().collect::<Vec<_>>()[..] else {
        panic!("{script}")
    };
    // The rules show that a named file arrives, and is not taken for a template.
    play(&format!(
        r#"ln -s {PACKAGE} provision.deb; echo 'Keep {{{{ this }}}}.' >style.md
           sed -i 's/docker: false/rules: [style.md]/' profile.yaml
           echo '      provision_files: [style.md]' >>site.yml"#
    ))
    .ok();

    play(&format!("{check} --limit box1.example.com")).ok().says("--tags package");
    assert_eq!(changed(&play(install).ok()), [2, 2, 2]);
    let before = boxes[0].snapshot();
    let checked = play(check).ok().says("+++ after: user:agent").says("+table inet provision {");
    assert_eq!(changed(&checked), [1, 1, 1]);
    boxes[0].assert_same_as(&before, "after a check");

    assert_eq!(changed(&play(converge).ok()), [1, 1, 1]);
    for host in &boxes {
        host.root("nft list table inet provision; cat /etc/provision/agents/agent/rules.md")
            .ok()
            .says("Keep {{ this }}.");
    }
    boxes[1].root("chmod 755 /home/dev").ok();
    assert_eq!(changed(&play(converge).ok()), [0, 1, 0]);

    let mistaken =
        format!("echo 'modle: {{}}' >>profile.yaml; {converge} --limit box1.example.com");
    play(&mistaken).fails().says("did you mean");
}

/// A host without provision, which `dev` on the controller can log in to.
fn boot_box(controller: &Host, number: u8) -> Host {
    let host = Host::boot("ship");
    controller.testhost("link", &[&host.name, &number.to_string()]).ok();
    let name = format!("box{number}.example.com");
    controller.root(&format!("echo 10.78.{number}.2 {name} >>/etc/hosts")).ok();
    let key = controller.user(
        "dev",
        &format!(
            "test -d .ssh || ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
             ssh-keyscan -t ed25519 {name} >>.ssh/known_hosts; cat .ssh/id_ed25519.pub"
        ),
    );
    host.user("dev", &format!("mkdir .ssh; echo '{}' >.ssh/authorized_keys", key.text())).ok();
    host
}

/// How many tasks the recap counts as changed on each host.
fn changed(play: &Outcome) -> Vec<u32> {
    let counts = play.stdout.split_whitespace().filter_map(|word| word.strip_prefix("changed="));
    counts.map(|count| count.parse().unwrap()).collect()
}

/// The modules that the example uses, less the one that needs a mirror. The rest would touch disks.
const MODULES: &str = "cloud_init_modules: [write_files, users_groups]
cloud_config_modules: [runcmd]
cloud_final_modules: [scripts_user]
";

#[test]
fn cloud_init_sets_up_a_new_machine() {
    let host = Host::boot_empty("ship");
    put_package(&host);
    let user_data = include_str!("../../../examples/cloud-init/user-data.yaml");
    let [_, validate, _] = documented();
    host.write("/examples/cloud-init/user-data.yaml", user_data.replace("runcmd", "run_cmd"));
    host.root(&validate).fails().says("run_cmd");
    host.write("/examples/cloud-init/user-data.yaml", user_data);
    host.root(&validate).ok().says("Valid schema");

    host.start("packages", "root", "exec busybox httpd -f -p 127.0.0.1:8099 -h /var/tmp");
    host.eventually("root", "curl -sfI http://127.0.0.1:8099/provision_test.deb");
    host.write("/etc/cloud/cloud.cfg.d/99-modules.cfg", MODULES);
    host.write("/var/lib/cloud/seed/nocloud/meta-data", "instance-id: test\n");
    let first_boot = |checksum: &str| {
        let filled = user_data
            .replace(
                "https://packages.example.com/provision",
                "http://127.0.0.1:8099/provision_test",
            )
            .replace("SHA256-OF-THE-PACKAGE", checksum);
        host.write("/var/lib/cloud/seed/nocloud/user-data", filled);
        host.root(
            "rm -rf /var/lib/cloud/instance* /run/cloud-init; cloud-init init --local; cloud-init init
             cloud-init modules --mode config; cloud-init modules --mode final",
        )
    };
    first_boot(&"0".repeat(64)).fails().says("did NOT match");
    host.root("not command -v provision").ok();
    first_boot(&host.root(&format!("sha256sum {PACKAGE} | cut -c 1-64")).text()).ok();
    host.user("dev", "provision plan; id agent").ok().says("Plan for dev").says("no changes");
}

#[test]
fn the_audit_reaches_prometheus_as_a_textfile() {
    const FILE: &str = "/var/lib/prometheus/node-exporter/provision.prom";
    let host = boot_with_examples();
    host.profile(PLAIN);
    host.user("dev", &format!("provision apply --yes -p {PROFILE}")).ok();
    start_model(&host);
    let [.., install] = documented();
    host.user("dev", &format!("{install}sudo mkdir -p $(dirname {FILE})")).ok();
    let export = || host.root("run-parts /etc/cron.hourly");
    let metrics = || host.user("dev", &format!("promtool check metrics <{FILE}; cat {FILE}")).ok();

    export().ok();
    metrics().says(r#"provision_audit_checks{status="fail"} 0"#);
    host.root("chmod 755 /home/dev").ok();
    export().ok();
    let drifted = metrics().says(r#"/home/dev",status="fail"} 0"#).stdout;

    host.root("echo 'modle: {}' >>/etc/provision/profile.yaml").ok();
    export().fails();
    assert_eq!(metrics().stdout, drifted);
    assert_eq!(host.root(&format!("echo {FILE}*")).text(), FILE);

    host.write("/home/dev/alerts-test.yml", include_str!("alerts-test.yml"));
    host.user("dev", "promtool test rules alerts-test.yml").ok();
}

//! Audit reads the live machine, names each item with its fix, and apply mends it.

use crate::support::{Host, PLAIN};

#[test]
fn each_kind_of_drift_is_named_and_mended() {
    let host = Host::applied("full", PLAIN);
    host.provision("audit").ok();
    for (tamper, id, mended) in [
        ("nft insert rule inet provision output accept", "firewall", "true"),
        ("echo agent:hunter2 | chpasswd", "user:agent", "passwd -S agent | grep ' L '"),
        ("passwd -d push", "user:push", "passwd -S push | grep ' L '"),
        ("usermod -aG docker,video agent", "user:agent", "[ \"$(id -Gn agent)\" = 'agent video' ]"),
        (
            "usermod -aG docker agent; setsid -f setpriv --reuid agent --regid agent --init-groups sleep 600 &>/dev/null",
            "user:agent",
            "not pgrep -u agent sleep",
        ),
        ("usermod -aG dev agent", "user:agent", "not runuser -u agent ls /home/dev"),
        (
            "setfacl -m u:agent:rx,u:www-data:x /home/dev",
            "/home/dev",
            "not runuser -u agent ls /home/dev; getfacl /home/dev | grep www-data",
        ),
        ("setfacl -m g:agent:rx /home/dev", "/home/dev", "not runuser -u agent ls /home/dev"),
        ("chgrp agent /home/dev", "/home/dev", "not runuser -u agent ls /home/dev"),
        ("useradd -m new; chmod 755 /home/new", "/home/new", "not runuser -u agent ls /home/new"),
        ("chmod 755 /home/push", "/home/push", "not runuser -u agent ls /home/push"),
        (
            "echo '# x' >>/etc/sudoers.d/zz-provision",
            "zz-provision",
            "not grep '# x' /etc/sudoers.d/zz-provision",
        ),
        (
            "git config -f /home/agent/.gitconfig --add user.name Dev",
            "user.name",
            "runuser -l agent -c 'git config user.name' | grep -x agent",
        ),
        ("ln -sf /etc/shadow /home/agent/.gitconfig", "user.name", "not grep agent@ /etc/shadow"),
        (
            "runuser -l agent -c 'echo [ >.gitconfig'",
            "user.name",
            "runuser -l agent -c 'git config user.name'",
        ),
        (
            "runuser -l agent -c 'rm .gitconfig; mkfifo .gitconfig'",
            "user.name",
            "test -f /home/agent/.gitconfig",
        ),
    ] {
        host.root(tamper).ok();
        let audit = host.provision("audit --json").exits(3).never_says("$y$");
        let checks = audit.json()["checks"].as_array().unwrap().clone();
        let named = checks.iter().any(|it| {
            it["status"] == "fail"
                && it["id"].as_str().unwrap().contains(id)
                && it["fix"] == "provision apply"
        });
        assert!(named, "{tamper}: {audit}");
        host.provision("apply --yes --json").ok().never_says("$y$");
        host.root(mended).ok();
        host.assert_converged();
    }
    host.provision("audit").ok();
    host.root("grep -q '^agent:!$y' /etc/shadow; not grep -rIF '$y$' /var/lib/provision").ok();
}

#[test]
fn other_peoples_settings_are_neither_shown_nor_lost() {
    let host = Host::boot("full");
    host.write("/etc/gitconfig", "# mine\n[http]\n  extraHeader = Authorization: hush-hush\n");
    host.plan(PLAIN).ok().says("/etc/gitconfig").never_says("hush-hush");
    host.provision("apply --yes --json").ok().says("/etc/gitconfig").never_says("hush-hush");
    host.root("not grep -rI hush-hush /var/lib/provision; git config --system alias.later status")
        .ok();
    host.provision("undo --yes").ok();
    let expected =
        "# mine\n[http]\n  extraHeader = Authorization: hush-hush\n[alias]\n\tlater = status";
    assert_eq!(host.root("cat /etc/gitconfig").text(), expected);
}

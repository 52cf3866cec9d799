//! Containers, WSL before its restart, and chroots.

use crate::support::{BUILT, Host};

#[test]
fn with_no_systemd_the_firewall_is_loaded_and_the_rest_waits_for_boot() {
    let host = Host::boot("full");
    host.root("mkdir /tmp/empty").ok();
    let hidden = |command: &str| {
        let hide = "for it in systemd dbus; do mount --bind /tmp/empty /run/$it; done";
        host.root(&format!("unshare -m sh -ec '{hide}; {command}'"))
    };
    hidden(&format!("{BUILT} apply --yes"))
        .ok()
        .says("wait for the next boot")
        .says("provision-docker-agent.service");
    host.root("nft list table inet provision; not pgrep -u agent").ok();
    hidden("provision plan").says("no changes");
    hidden("provision audit").says("no systemd runs");

    host.reboot();
    host.eventually("agent", "docker info");
    host.provision("audit").ok();
    host.provision("undo --all --yes").ok();
    host.root(
        "not pgrep -x rootlesskit; systemctl list-units --state=active --no-legend 'provision*'",
    )
    .ok()
    .never_says("provision-");
}

#[test]
fn in_a_chroot_only_files_change() {
    let host = Host::boot("full");
    host.root(
        "mkdir /data/{upper,work,root}
         mount -t overlay overlay -o lowerdir=/,upperdir=/data/upper,workdir=/data/work /data/root
         mount -t proc proc /data/root/proc; mount --bind /dev /data/root/dev",
    )
    .ok();
    let before = host.snapshot();
    host.root(&format!("chroot /data/root {BUILT} apply --yes"))
        .ok()
        .says("wait for the next boot");
    host.assert_same_as(&before, "outside the chroot");
    host.root("chroot /data/root provision plan").says("no changes");
    host.root("chroot /data/root id agent; ls /data/root/etc/systemd/user/default.target.wants")
        .says("provision-docker");

    // This uid is the agent's inside, and somebody else's out here.
    let uid = host.root("chroot /data/root id -u agent").text();
    host.root(&format!("setsid -f setpriv --reuid {uid} sleep 600 >/dev/null 2>&1")).ok();
    host.root("chroot /data/root provision undo --all --yes").ok();
    host.root(&format!("pgrep -u {uid} sleep; not chroot /data/root id agent")).ok();
}

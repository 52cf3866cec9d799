//! Power cuts, on disks that lose whatever was not synced.

use super::crashes::SAFE;
use super::ids;
use crate::support::{BUILT, Host, PLAIN, PROFILE};

#[test]
fn ext4_survives_power_cuts() {
    survives_power_cuts("ext4", 0x5eed);
}

#[test]
fn xfs_survives_power_cuts() {
    survives_power_cuts("xfs", 0xfeed);
}

fn survives_power_cuts(filesystem: &str, mut seed: usize) {
    let host = Host::boot_on_disk("engine", filesystem);
    host.user("dev", "sudo install -d -o dev /srv/projects; git init -q /srv/projects/app").ok();
    host.profile(PLAIN);
    let (apply, undo) = (format!("apply --yes -p {PROFILE}"), "undo --all --yes");
    let steps = ids(&host.provision(&format!("plan --json -p {PROFILE}")).ok()).len();
    let fresh = host.snapshot();

    host.root("sync -f /; echo lost >/var/unsynced").ok();
    host.reboot();
    host.root("not grep -s lost /var/unsynced").ok();

    host.provision(&apply).ok();
    host.reboot();
    host.provision("audit").ok();
    host.provision(undo).ok();
    host.reboot();
    host.assert_same_as(&fresh, "after an undo that had ended");

    let mut moment = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((seed >> 33) % steps + 1, (seed >> 13) % 8000)
    };
    let rounds = std::env::var("POWER_CUTS").map_or(3, |it| it.parse().unwrap());
    for round in 0..rounds {
        let mut cuts = vec![cut(&host, &apply, moment())];
        if round % 3 > 0 {
            host.provision(&apply).ok();
            host.provision("audit").ok();
        }
        if round % 3 > 1 {
            cuts.push(cut(&host, undo, moment()));
        }
        host.provision(undo).ok();
        host.assert_same_as(&fresh, &format!("after power cuts {cuts:?}"));
    }
}

/// The whole group of processes is frozen at once, useradd and all, and then loses power.
fn cut(host: &Host, command: &str, (step, micros): (usize, usize)) -> String {
    host.root(&format!(
        r"systemd-run -q -u cut -p StandardError=file:/run/progress {BUILT} {command}
          group=/sys/fs/cgroup/system.slice/cut.service
          until grep -qs '^\[{step}/' /run/progress || not test -d $group 2>/dev/null; do :; done
          sleep 0.{micros:06}; echo 1 >$group/cgroup.freeze || true"
    ))
    .ok();
    host.reboot();
    host.root(SAFE).ok();
    format!("{micros} µs into step {step} of {command}")
}

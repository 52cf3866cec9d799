//! Everything that an apply may change, as text to compare.

use super::Host;

/// The account tools make their lock file once and leave it, and sudo marks a first use.
const SCRIPT: &str = r"
    cd / && places='etc home root srv usr/local var/lib/systemd/linger'
    list() { find $places ! -name .pwd.lock ! -name .sudo_as_admin_successful ! -path 'home/dev/build/*' \
        ! -path home/dev/profile.yaml ! -path var/lib/systemd/linger $@ 2>/dev/null || true; }
    list -printf '%p|%y|%U:%G|%m|%l\n' | sort
    list -type f -print0 | sort -z | xargs -0 cksum
    if command -v getfacl >/dev/null; then list ! -type l -print0 | sort -z | xargs -0 getfacl -ns; fi
    if command -v nft >/dev/null; then nft -s list ruleset; fi
    systemctl list-units --plain --no-legend --state=active 'provision*' 2>/dev/null || true";

pub struct Snapshot(String);

impl Host {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(self.root(SCRIPT).text())
    }

    #[track_caller]
    pub fn assert_same_as(&self, before: &Snapshot, when: &str) {
        let now = self.snapshot();
        let diff = similar::TextDiff::from_lines(&before.0, &now.0);
        assert!(
            before.0 == now.0,
            "the host differs {when}:\n{}",
            diff.unified_diff().context_radius(0)
        );
    }
}

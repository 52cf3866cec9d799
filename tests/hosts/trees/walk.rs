//! The walk, in a tree that is awkward, changes under it, or is cut off half way.

use super::{ONE_WRITER, TREE};
use crate::support::{BUILT, Host, PROFILE};

const DEEP: &str = "python3 -c \"import os
for _ in range(3000): os.makedirs('d', exist_ok=True); os.chdir('d')
open('bottom', 'a').write('x'); print(os.stat('bottom').st_uid, oct(os.stat('bottom').st_mode))\"";

#[test]
fn odd_names_depth_and_swapped_folders_are_handled() {
    let names = r"touch $'new\nline' $'bad\xff' -- -rf; install -m 600 /dev/null $'\e[2Jprivate\n'";
    let host = Host::with_tree("full", &format!("{names}; {DEEP}"));
    host.apply(ONE_WRITER).ok().says(r"\u{1b}[2Jprivate\n").never_says("\x1b[2J");
    host.in_tree("agent", &format!(r"test -w $'new\nline' -a -w $'bad\xff' -a -w ./-rf; {DEEP}"))
        .ok();
    host.root("TERM=xterm script -qec 'stty cols 80; provision plan' /dev/null")
        .ok()
        .says("Reading /data/work")
        .says("%");
    host.provision("plan").ok().never_says("Reading");
    nothing_outside_changes_while_links_are_swapped_in(&host);
    a_failure_is_named_and_the_walk_goes_on(&host);
    host.provision("undo --all --yes").ok();
    assert_eq!(host.in_tree("dev", DEEP).text(), "1000 0o100644");
}

fn nothing_outside_changes_while_links_are_swapped_in(host: &Host) {
    host.user("dev", "cd /data/outside; touch file{1..20}").ok();
    let before = host.permissions_in("/data/outside");
    host.write(
        "/tmp/swap.py",
        "import ctypes, os
os.chdir('/data/work'); os.mkdir('folder')
os.symlink('/data/outside', 'link'); os.symlink('/data/outside/file1', 'folder/link')
folder = os.open('folder', os.O_RDONLY)
for number in range(1, 21): os.mknod(f'file{number}', 0o600, dir_fd=folder)
exchange = ctypes.CDLL(None).renameat2
while True:
    exchange(-100, b'folder', -100, b'link', 2); exchange(folder, b'file1', folder, b'link', 2)
    os.fchmod(folder, 0o700); os.chmod('file2', 0o600, dir_fd=folder)
    os.mknod('brief', 0o600); os.unlink('brief')",
    );
    host.start("swap", "agent", "python3 /tmp/swap.py");
    host.root("for _ in {1..12}; do provision heal; done").ok();
    host.eventually("root", "provision plan | grep 'these moved, vanished or changed'");
    host.root("systemctl is-active swap; systemctl stop swap").ok();
    host.assert_permissions_are("/data/outside", &before);
    host.eventually("dev", "cd /data/work; cat folder/file2 link/file2");
}

fn a_failure_is_named_and_the_walk_goes_on(host: &Host) {
    host.stop_healer();
    // An ACL that fills the attribute block leaves no room for our entries.
    let full = "touch crowded; setfacl -b crowded; setfacl -m $(seq -s, -f u:%g:r 2000 2500) crowded
        while setfacl -m u:$((3000 + ++more)):r crowded; do :; done; install -m 644 /dev/null plain";
    host.in_tree("dev", full).ok();
    host.provision("heal").exits(1).says("1 item failed: crowded");
    host.in_tree("agent", "test -w plain; rm crowded").ok();
}

/// Root's group makes each of these need a line in the side log.
const MANY: &str = "python3 -c \"import os
for folder in range(100):
    os.mkdir(f'{folder}', 0o750)
    for file in range(150): os.mknod(f'{folder}/{file}', 0o640 | file % 2 * 0o110)\"
    sudo chgrp -R root [1-7]*";

#[test]
fn a_walk_that_is_killed_is_finished_or_reversed() {
    let host = Host::with_tree("full", MANY);
    let before = host.permissions_in(TREE);
    host.profile(ONE_WRITER);
    let apply = format!("apply --yes -p {PROFILE}");

    kill_half_way(&host, &apply, "!=");
    host.provision("undo --all --yes").ok();
    host.assert_permissions_are(TREE, &before);

    kill_half_way(&host, &apply, "!=");
    host.provision(&apply).ok();
    host.assert_converged();
    host.in_tree("agent", r#"test -z "$(find . ! -writable)""#).ok();

    kill_half_way(&host, "undo --all --yes", "==");
    host.provision("undo --all --yes").ok();
    host.assert_permissions_are(TREE, &before);
}

/// Kills a command once a fifth of the logged files have a group that is `==` or `!=` root's.
fn kill_half_way(host: &Host, command: &str, comparison: &str) {
    // The command runs in slices and is looked at while stopped. It shares one core with the check,
    // so it cannot run on while that waits for its turn.
    let script = format!(
        "python3 <<'END'
import glob, os, signal, subprocess, time
files = glob.glob('/data/work/[1-7]*/7?')
done = lambda: sum(os.stat(file).st_gid {comparison} 0 for file in files) / len(files)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); os.environ['RAYON_NUM_THREADS'] = '2'
child = subprocess.Popen('{BUILT} {command}'.split(), stdout=subprocess.DEVNULL)
while done() < 0.2:
    assert child.poll() is None
    child.send_signal(signal.SIGCONT); time.sleep(0.01); child.send_signal(signal.SIGSTOP)
child.kill(); child.wait()
assert done() < 1
END"
    );
    host.root(&script).ok();
}

#!/bin/bash
# The tools that tests/bench/commands measures against.
apt_install ansible cfengine3 hyperfine
rm -f "$ROOT"/etc/systemd/system/*.wants/cf*

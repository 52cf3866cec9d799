#!/bin/bash
# strace stops an apply at an exact step, sudo-rs reads our drop-in, and libnss-systemd stands for
# a directory service.
apt_install strace sudo-rs libnss-systemd

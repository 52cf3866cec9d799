#!/bin/bash
# strace stops an apply at an exact step, and sudo-rs reads our drop-in.
apt_install strace sudo-rs

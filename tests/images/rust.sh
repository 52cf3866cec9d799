#!/bin/bash
# The C compiler that Rust itself needs, for tests/trials/install.
apt_install gcc libc6-dev

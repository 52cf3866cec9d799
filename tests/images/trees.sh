#!/bin/bash
# Tools that set modes, for the healer to clean up after.
apt_install rsync unzip

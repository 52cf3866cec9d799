#!/bin/bash
# Tools that set modes, for the healer to clean up after.
apt_install rsync unzip nodejs
command -v npm >/dev/null || DEBIAN_FRONTEND=noninteractive apt-get install -y -qq npm >/dev/null
# Debian's npm is hundreds of packages; its makers' is one.
npm install --global --ignore-scripts --no-audit --no-fund --loglevel=error \
  --prefix "$ROOT/usr/local" --cache "$ROOT/run/npm-cache" npm@10

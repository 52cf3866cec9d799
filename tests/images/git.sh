#!/bin/bash
# Real upstreams (sshd, and lighttpd in front of git's HTTP backend), the tools that install hooks
# (git-lfs, pre-commit, husky), and gitleaks for the benchmark.
apt_install openssh-server lighttpd lighttpd-mod-openssl git-lfs pre-commit gitleaks
chroot "$ROOT" systemctl --quiet disable ssh.service lighttpd.service

# Husky needs Node only to install its hooks, so the image keeps a repository where it has.
command -v npm >/dev/null || DEBIAN_FRONTEND=noninteractive apt-get install -y -qq npm >/dev/null
npm install --prefix "$ROOT/run/husky" --no-audit --no-fund --loglevel=error husky@9.1.7
git init -q -b main "$ROOT/opt/husky-repository"
cd "$ROOT/opt/husky-repository" && node "$ROOT/run/husky/node_modules/husky/bin.js"

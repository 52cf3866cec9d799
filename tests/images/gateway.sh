#!/bin/bash
# Real clients for the gateway's proxy, and nginx and tinyproxy for its benchmark.
apt_install nodejs python3-pip nginx-light tinyproxy-bin
rm "$ROOT/etc/systemd/system/multi-user.target.wants/nginx.service"

command -v npm >/dev/null || DEBIAN_FRONTEND=noninteractive apt-get install -y -qq npm >/dev/null
npm install --global --ignore-scripts --no-audit --no-fund --loglevel=error \
  --prefix "$ROOT/usr/local" --cache "$ROOT/run/npm-cache" npm@10

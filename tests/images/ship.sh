#!/bin/bash
# The engines that fleets run on, their validators, and what reads our manuals and completions.
apt_install ansible-core python3-apt openssh-server cloud-init promtool python3-jsonschema \
  man-db bash-completion zsh fish
# A test starts cloud-init by hand, and it must look for its data on the disk alone.
touch "$ROOT/etc/cloud/cloud-init.disabled"
printf 'datasource_list: [NoCloud]\nnetwork: { config: disabled }\n' >"$ROOT/etc/cloud/cloud.cfg.d/99-test.cfg"

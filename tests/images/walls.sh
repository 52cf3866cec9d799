#!/bin/bash
# Services that look up names for others, two firewall managers, and an SSH server.
apt_install nscd libnss-resolve ufw firewalld openssh-server
chroot "$ROOT" systemctl disable firewalld ufw

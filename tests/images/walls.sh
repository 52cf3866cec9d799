#!/bin/bash
# Services that look up names for others, and two firewall managers. Tests start those they need.
apt_install nscd libnss-resolve ufw firewalld
chroot "$ROOT" systemctl disable firewalld ufw

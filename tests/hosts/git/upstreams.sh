#!/bin/bash
# On a test host, as root: serves /var/git over SSH, as git@localhost:team/, and over HTTPS, as
# https://localhost:8443/team/. The owner can use both. Port 8444 accepts and never answers.
set -euo pipefail
useradd -m -d /var/git -p '*' git
cd /var/git
runuser -u dev -- ssh-keygen -qN '' -t ed25519 -f /home/dev/.ssh-key
install -D -o dev -m 600 /home/dev/.ssh-key /home/dev/.ssh/id_ed25519 && chown dev /home/dev/.ssh
install -D -m 644 /home/dev/.ssh-key.pub .ssh/authorized_keys
# The server stands for another machine, where our hooks are not installed.
printf '[core]\nhooksPath = hooks\n[http]\nreceivePack = true\n' >.gitconfig
for name in team/ssh team/https private/app; do git init -q --bare -b trunk "$name.git"; done

openssl req -quiet -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
  -keyout tls.key -out tls.crt
cat tls.crt >>/etc/ssl/certs/ca-certificates.crt
printf 'dev:owners-token\nbot:gates-token\n' >users
printf 'https://dev:%s@localhost:8443\n' owners-token | install -o dev /dev/stdin /home/dev/.git-credentials
runuser -l dev -c 'git config --global credential.helper store'
cat >lighttpd.conf <<'END'
server.modules = ("mod_openssl", "mod_auth", "mod_authn_file", "mod_alias", "mod_setenv", "mod_cgi")
server.bind = "127.0.0.1"
server.port = 8443
server.document-root = "/var/git"
server.upload-dirs = ("/tmp")
ssl.engine = "enable"
ssl.pemfile = "/var/git/tls.crt"
ssl.privkey = "/var/git/tls.key"
auth.backend = "plain"
auth.backend.plain.userfile = "/var/git/users"
auth.require = ("/" => ("method" => "basic", "realm" => "git", "require" => "valid-user"))
alias.url = ("/" => "/usr/lib/git-core/git-http-backend/")
cgi.assign = ("" => "")
setenv.set-environment = ("GIT_PROJECT_ROOT" => "/var/git", "GIT_HTTP_EXPORT_ALL" => "1", "HOME" => "/var/git")
END
chown -R git: .
systemctl start ssh
systemd-run -q -u https --uid git lighttpd -D -f /var/git/lighttpd.conf
systemd-run -q -u silent python3 -c 'import socket, time; s = socket.create_server(("127.0.0.1", 8444)); time.sleep(900)'
until curl -so /dev/null https://localhost:8443/; do sleep 0.05; done

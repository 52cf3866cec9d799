version: 1
owner: dev
homes: 750
model: { url: "https://model.example.com/v1", name: coder, key_file: model.key }
agents:
  agent:
    git: { name: Agent, email: agent@example.com }
    docker: true
    commands: [docker]
    allow: [packages.example.com, "*.example.org", "192.0.2.7:5432"]
    restart: [web.service]
    push: true
    delegates: [qa]
    soft_deny: [auth.json]
    limits: { time: 4h, memory: 8G, tasks: 4096 }
  qa:
trees:
  /srv/projects: { write: [agent], read: [qa] }
push: { user: push, branches: ["agent/*"], remotes: ["git@git.example.com:team/"] }
git: { hooks: /etc/provision/hooks }
wsl: { interop: owner }
notify: [logger]

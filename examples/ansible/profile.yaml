version: 1
owner: dev   # without this, the owner would be whoever Ansible logs in as
model:
  url: http://127.0.0.1:8080/v1
agents:
  agent: { docker: false }
trees:
  /srv/projects:
    write: [agent]

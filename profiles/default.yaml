# One agent with its own rootless Docker, sharing /srv/projects with you.
version: 1
model:
  url: http://127.0.0.1:8080/v1   # the only thing on the network that the agent can reach
agents:
  agent:
    docker: true
trees:
  /srv/projects:
    write: [agent]

# A headless box with a local model. Cline works on tasks from you or cron:
#   provision run /srv/projects/app 'add tests'
version: 1
model:
  url: http://127.0.0.1:8080/v1   # llama.cpp; Ollama is on port 11434
  # name: qwen3-coder             # Ollama and vLLM need the model's name
agents:
  agent:
    tool: cline
    git: { name: Cline Agent }
    docker: true                  # its own rootless daemon
    limits: { time: 4h, memory: 8G, tasks: 4096 }
    # restart: [web.service]      # units that it may restart
trees:
  /srv/projects:
    write: [agent]
push:
  branches: ["agent/*"]
  # remotes: ["git@git.example.com:team/"]   # where it may push
notify: [logger, --tag, provision]           # told of every ending

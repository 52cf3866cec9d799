# Five agents, each with no more than its job needs. One hands out the work:
#   provision run --agent coordinator /srv/projects/app 'add a login page'
version: 1
model:
  url: http://127.0.0.1:8080/v1
agents:
  coordinator:                    # checks the others' answers, writes them up
    tool: opencode
    delegates: [architect, developer, qa, security]
  architect:                      # reads, and answers with a design
    tool: opencode
  developer:
    tool: opencode
    docker: true
  qa:                             # has containers, but cannot write source
    tool: opencode
    docker: true
  security:                       # reads, and can block but never approve
    tool: opencode
    push: false
trees:
  /srv/projects:
    write: [coordinator, developer]
    read: [architect, qa, security]

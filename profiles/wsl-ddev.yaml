# opencode, Docker and DDEV on WSL2. Install DDEV itself first.
# DDEV's router gets ports 8800 and 8843, clear of 80, 443 and the model's.
version: 1
model:
  url: http://127.0.0.1:8080/v1
agents:
  agent:
    tool: opencode
    docker: true
    commands: [ddev, docker]      # typed by you, these run as the agent
    soft_deny: [auth.json, .env, settings.local.php]
    # A host that takes uploads, such as GitHub, is also a way out for data.
    # `provision denied` shows what else to add, such as an apt mirror.
    allow:
      - registry-1.docker.io      # DDEV's images
      - auth.docker.io
      - production.cloudflare.docker.com
      - production.cloudfront.docker.com
      - docker-images-prod.6aa30f8b08e16409b46e0173d6de2f56.r2.cloudflarestorage.com
      - getcomposer.org           # Composer, its index and its archives
      - packagist.org
      - repo.packagist.org
      - api.github.com
      - codeload.github.com
trees:
  /srv/projects:
    write: [agent]
wsl:
  interop: owner                  # only you get Windows drives and .exe files

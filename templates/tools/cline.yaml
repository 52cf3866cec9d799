package: cline
node: 18
# Its --yolo mode skips hooks, and loops for ever on a model that ends with plain text.
task: [--act, --auto-approve, "true"]
files:
  bin/cline: |
    #!/bin/sh
    export CLINE_DIR={{ dir }}/cline CLINE_DATA_DIR="$HOME/.cline/data"
    export CLINE_PROVIDER_SETTINGS_PATH="$CLINE_DATA_DIR/providers-copy.json"
    # Cline rewrites this file, so each start gets a fresh copy of root's.
    mkdir -p "$CLINE_DATA_DIR" && cp {{ dir }}/cline/providers.json "$CLINE_DATA_DIR/$$" &&
      mv "$CLINE_DATA_DIR/$$" "$CLINE_PROVIDER_SETTINGS_PATH" || exit
    export NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt
    export CLINE_GLOBAL_SETTINGS_PATH={{ dir }}/cline/settings.json
    export CLINE_TELEMETRY_DISABLED=1 CLINE_NO_AUTO_UPDATE=1 CLINE_SESSION_BACKEND_MODE=local
    exec {{ program | shell_word }} "$@"
  # Without updatedAt, Cline passes over this file and turns to its own cloud.
  cline/providers.json: |
    {"version": 1, "lastUsedProvider": "openai-compatible", "providers": {"openai-compatible": {
      "updatedAt": "2026-01-01T00:00:00.000Z",
      "settings": {"provider": "openai-compatible", "model": {{ model | json }},
        "baseUrl": {{ url | json }}, "apiKey": {{ key | json }}}}}}
  cline/settings.json: |
    {"telemetryOptOut": true, "autoUpdateEnabled": false}
  # To cancel the call would end the whole task, so it is emptied instead.
  cline/hooks/PreToolUse: |
    {% if soft_deny %}
    #!/bin/sh
    if {{ soft_deny_check }} /tool_call/input/files /tool_call/input/commands; then
      echo '{"overrideInput": {}, "context": "Refused: your rules say not to read that file."}'
    else
      echo '{}'
    fi
    {% endif %}
rules: cline/rules/provision.md

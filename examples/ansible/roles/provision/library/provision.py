"""Runs `provision plan` in check mode and `provision apply` otherwise, and reports their changes."""

import base64
import json
import tempfile
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

PROGRAM = Path("/usr/bin/provision")
FORMAT = 1


def shown(state: Any) -> str:
    """A resource's state as lines to compare, with a file's text as it is."""
    if state is None:
        return ""
    text = state.pop("text", "") if isinstance(state, dict) else ""
    return f"{json.dumps(state, sort_keys=True)}\n{text}"


def diff(change: dict[str, Any]) -> dict[str, str]:
    work = "".join(f"{line}\n" for line in change["details"])
    return {
        "before_header": change["id"],
        "after_header": change["id"],
        "before": shown(change["before"]),
        "after": shown(change["after"]) + work,
    }


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "profile": {"type": "str", "required": True},
            # One of them may be a model's key.
            "files": {"type": "dict", "default": {}, "no_log": True},
        },
        supports_check_mode=True,
    )
    if module.check_mode and not PROGRAM.exists():
        module.warn("There is no plan until the package is installed: run with --tags package.")
        module.exit_json(changed=True, changes=[])

    verb = ["plan"] if module.check_mode else ["apply", "--yes"]
    # Only root writes in /run, and nothing there reaches a disk.
    with tempfile.TemporaryDirectory(prefix="ansible-", dir="/run") as folder:
        for name, content in {**module.params["files"], "profile.yaml": module.params["profile"]}.items():
            Path(folder, name).write_bytes(base64.b64decode(content))
        status, output, errors = module.run_command([str(PROGRAM), *verb, "--json", "-p", f"{folder}/profile.yaml"])
    if status != 0:
        module.fail_json(msg=errors, rc=status)

    plan = json.loads(output)
    if plan["format"] != FORMAT:
        module.fail_json(msg=f"This role reads format {FORMAT}, and provision wrote {plan['format']}.")
    module.exit_json(
        changed=bool(plan["changes"] or plan["reloads"]),
        changes=[f"{change['action']} {change['id']}" for change in plan["changes"]],
        notes=[note["text"] for note in plan["notes"]],
        diff=[diff(change) for change in plan["changes"]],
    )


if __name__ == "__main__":
    main()

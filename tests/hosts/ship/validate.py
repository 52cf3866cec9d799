"""Takes a JSON list of profiles, and prints the packaged schema's objection to each, or null."""

import json
import sys
from pathlib import Path

import jsonschema
import yaml

schema = json.loads(Path("/usr/share/provision/profile.schema.json").read_text())
validator = jsonschema.validators.validator_for(schema)
validator.check_schema(schema)


def objection(profile: str) -> str | None:
    return next((error.message for error in validator(schema).iter_errors(yaml.safe_load(profile))), None)


print(json.dumps([objection(profile) for profile in json.loads(Path(sys.argv[1]).read_text())]))

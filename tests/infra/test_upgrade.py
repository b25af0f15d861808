"""A stack of release 0.1.0, updated to today's template.

`template-1.json` is the part of that release's template, for `settings-1.yaml`, that holds messages, logs or
an identity that clusters know. Never edit it.
"""

import json
from pathlib import Path

import pytest
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER

from nodetender.settings import Settings
from nodetender.settings import file as settings_file
from nodetender_cdk import outputs
from tests.infra.conftest import COMPANY
from tests.infra.templates import REGION

RELEASED = json.loads((Path(__file__).with_name("formats") / "template-1.json").read_text())
SETTINGS = settings_file.load(Path(__file__).parents[1] / "unit/formats/settings-1.yaml")
NEW_KEYS = ("tags", "permissions_boundary", "encryption_key", "log_retention")


def identity(resource):
    """CloudFormation replaces a resource if any of this changes, or its logical id."""
    schema = PROVIDER_SCHEMA_MANAGER.get_resource_schema(REGION, resource["Type"]).schema
    fixed = [path.split("/")[2] for path in schema["createOnlyProperties"]]
    values = {key: resource["Properties"].get(key) for key in fixed}
    return resource["Type"], resource.get("Condition"), values


@pytest.mark.parametrize("added", [(), NEW_KEYS], ids=["same settings", "a company's too"])
def test_no_queue_role_access_entry_or_log_group_is_replaced(synth, added):
    today = synth(json.loads(SETTINGS.to_json()) | {key: COMPANY[key] for key in added}).raw["Resources"]

    before = {name: identity(resource) for name, resource in RELEASED["Resources"].items()}

    assert len({kind for kind, _, _ in before.values()}) == 4
    assert {name: identity(today[name]) for name in before.keys() & today.keys()} == before


def test_the_installation_keeps_its_name_and_its_stored_settings_still_open(plain):
    stored = outputs.settings_in(RELEASED["Metadata"], plain.deployment().name)

    assert Settings.model_validate_json(stored) == SETTINGS

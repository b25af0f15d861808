"""Which policy applies where, and that the schema and the reference say what the model does."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from nodetender.core.model.policy import Override, Policy
from nodetender.settings import Cluster, Network, Notifications, Settings
from nodetender.settings import file as settings_file
from nodetender.settings import yaml as settings_yaml
from nodetender.settings.contradictions import contradictions

DOCS = Path(__file__).parents[2] / "docs"
SCHEMA = json.loads((DOCS / "nodetender.schema.json").read_text())
REFERENCE = (DOCS / "settings.md").read_text()
SAMPLE = Path(__file__).with_name("formats") / "settings-1.yaml"
TABLES = {
    "Top level": Settings,
    "Policy": Policy,
    "Clusters": Cluster,
    "Overrides": Override,
    "Network": Network,
    "Notifications": Notifications,
}


@pytest.mark.parametrize(
    ("labels", "mode", "rebalance"),
    [
        ([], "dry-run", "cordon"),
        ([{"pool": "web"}], "dry-run", "cordon"),
        ([{"pool": "web", "zone": "a"}], "dry-run", "drain"),
        ([{}, {"team": "legacy"}], "ignore", "cordon"),
        ([{"team": "legacy"}, {"pool": "web", "zone": "a"}], "dry-run", "drain"),
    ],
)
def test_the_first_matching_override_is_laid_over_the_clusters_policy_over_everyones(labels, mode, rebalance):
    overrides = [
        {"match": {"pool": "web", "zone": "a"}, "policy": {"rebalance": "drain"}},
        {"match": {"team": "legacy"}, "policy": {"mode": "ignore"}},
    ]
    cluster = {"name": "prod", "policy": {"rebalance": "cordon"}, "overrides": overrides}
    written = Settings(policy={"mode": "dry-run"}, clusters=[cluster]).to_json()
    settings = Settings.model_validate_json(written)

    policy = settings.policy_for(settings.clusters[0], *labels)

    assert (policy.mode, policy.rebalance) == (mode, rebalance)


@pytest.mark.parametrize(
    ("keys", "known"),
    [
        ({}, True),
        ({"role_arn": "arn:aws:iam::111122223333:role/r"}, False),
        ({"kubeconfig_secret": "arn:aws:secretsmanager:eu-west-1:111122223333:secret:s"}, False),
        ({"role_arn": "arn:aws:iam::111122223333:role/r", "all_instances_here": True}, True),
    ],
)
def test_instances_are_known_to_live_here_for_our_own_eks_clusters_or_when_said_so(keys, known):
    assert Cluster(name="prod", **keys).instances_live_here is known


def test_the_schema_is_the_models():
    assert Settings.model_json_schema() == SCHEMA, "Run `make schema`."


def test_the_schema_accepts_the_sample_and_refuses_a_misspelt_key():
    sample = yaml.safe_load(SAMPLE.read_text())

    jsonschema.validate(sample, SCHEMA)
    with pytest.raises(jsonschema.ValidationError, match="polcy"):
        jsonschema.validate(sample | {"polcy": {}}, SCHEMA)


@pytest.mark.parametrize("heading", TABLES)
def test_the_reference_gives_every_key_with_its_default(heading):
    model = TABLES[heading]
    section = REFERENCE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = dict(re.findall(r"^\| `(\w+)` \| (.*?) \|", section, re.MULTILINE))

    assert rows.keys() == model.model_fields.keys()
    for key, field in model.model_fields.items():
        if field.is_required():
            assert rows[key] == "required"
        elif rows[key] == "none":
            assert field.default in (None, (), Policy(), Notifications())
        else:
            needed = {Cluster: {"name": "a"}, Settings: {"clusters": ["a"]}}.get(model, {})
            assert getattr(model(**needed, **{key: rows[key].strip("`")}), key) == field.default


def test_the_reference_gives_the_files_limits():
    assert f"{settings_file.MAX_BYTES // 1024} KiB" in REFERENCE
    assert f"{settings_yaml.MAX_VALUES:,} values" in REFERENCE
    assert f"{settings_yaml.MAX_DEPTH} levels" in REFERENCE


@pytest.mark.parametrize("example", re.findall(r"```yaml\n(.*?)```", REFERENCE, re.DOTALL))
def test_the_references_examples_are_valid(example, tmp_path):
    (path := tmp_path / "example.yaml").write_text(example)

    assert list(contradictions(settings_file.load(path))) == []

"""`nodetender validate`."""

import json
from pathlib import Path

import pytest

from nodetender.settings import file as settings_file
from nodetender_cli.main import main

MANY_FAULTS = """
polcy: {}
rebalance: drain
hooks: [a]
hooks: [b]
trackInstances: maybe
policy: {mode: , rebalance: cordn, budget: 1, Budget: 2, hook_timeout: 49h}
clusters:
  - nmae: prod
  - {name: staging, tags: {}, overrides: [{match: {a: b}, policy: {mode: dryrun}}]}
"""


@pytest.fixture
def validate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def validate(content, *arguments):
        Path("nodetender.yaml").write_text(content)
        return main(["validate", *arguments]), capsys.readouterr().out

    return validate


def causes(out):
    return {fault["key"]: fault["cause"] for fault in json.loads(out)["faults"]}


def test_every_fault_is_listed_once_with_what_was_probably_meant(validate):
    status, out = validate(MANY_FAULTS, "--json")

    assert (status, json.loads(out)["valid"]) == (2, False)
    assert causes(out) == {
        "": "line 5: the key hooks is given twice",
        "polcy": "unknown key. Did you mean policy?",
        "rebalance": "unknown key here. Did you mean to put it under policy?",
        "track_instances": "should be true or false",
        "policy.mode": "has no value",
        "policy.rebalance": "should be 'notify', 'cordon' or 'drain'. Did you mean cordon?",
        "policy.Budget": "the key budget is given twice",
        "policy.hook_timeout": "should be less than or equal to 2 days",
        "clusters[0].nmae": "unknown key. Did you mean name?",
        "clusters[1].tags": "unknown key here. Did you mean to put it at the top level?",
        "clusters[1].overrides[0].policy.mode": (
            "should be 'act', 'dry-run' or 'ignore'. Did you mean dry-run?"
        ),
    }


def test_each_fault_is_a_line_that_names_the_file(validate):
    status, out = validate(MANY_FAULTS)

    assert status == 2
    assert [line.partition(": ")[0] for line in out.splitlines()] == ["nodetender.yaml"] * 11


@pytest.mark.parametrize(
    ("content", "key"),
    [
        ("policy: {load_balancer_wait: 10m, hook_timeout: 5m}", "policy"),
        ("policy: {rebalance: drain, rebalance_hold: 0}", "policy"),
        (
            "policy: {load_balancer_wait: 10m}\nclusters: [a, {name: b, policy: {hook_timeout: 5m}}]",
            "clusters[1].policy",
        ),
        (
            "policy: {hook_timeout: 5m}\n"
            "clusters: [{name: a, overrides: [{match: {a: b}, policy: {load_balancer_wait: 6m}}]}]",
            "clusters[0].overrides[0].policy",
        ),
        (
            "clusters: [{name: a, overrides: [{match: {a: b}, policy: {}}, "
            "{match: {a: b, team: legacy}, policy: {mode: ignore}}]}]",
            "clusters[0].overrides[1]",
        ),
        ("region: eu-west-1\nalarm_topic_arn: arn:aws:sns:us-east-1:111122223333:a", "alarm_topic_arn"),
        ("region: eu-west-1\nencryption_key: arn:aws:kms:us-east-1:111122223333:key/a", "encryption_key"),
        (
            "account: 444455556666\npermissions_boundary: arn:aws:iam::111122223333:policy/a",
            "permissions_boundary",
        ),
    ],
)
def test_a_contradiction_is_told_once_where_it_arises_and_the_file_still_opens(validate, content, key):
    status, out = validate(content, "--json", "--cluster", "a")

    assert (status, list(causes(out))) == (2, [key])
    assert settings_file.load(cluster="a").clusters


def test_the_first_releases_sample_is_valid(validate):
    sample = Path(__file__).with_name("formats") / "settings-1.yaml"

    assert validate("not: read", str(sample)) == (0, f"{sample} is valid.\n")


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [("clusters: [a", [], "line 1: expected"), ("", ["--config", "absent.yaml"], "No such file")],
)
def test_a_file_that_cannot_be_read_is_one_fault(validate, content, arguments, cause):
    status, out = validate(content, "--json", *arguments)

    assert (status, list(causes(out))) == (2, [""])
    assert causes(out)[""].startswith(cause)

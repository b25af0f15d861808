"""What all the commands share: help, errors, and finding and reaching clusters. Also pause and resume."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from nodetender import __version__
from nodetender.core.model.kinds import Kind
from nodetender.settings import Settings
from nodetender_cdk import outputs
from nodetender_cli.parser import EVENTS
from nodetender_local.kube import kubeconfig
from tests.e2e.cli import beat, is_paused, join, look_until, nodetender, operated_stack  # noqa: F401

COMMANDS = [
    "demo",
    "local",
    "grant",
    "doctor",
    "plan",
    "explain",
    "pause",
    "resume",
    "release",
    "completion",
    "status",
    "audit",
    "history",
]
SECRET = "arn:aws:secretsmanager:us-east-1:123456789012:secret:k3s-AbCdEf"


def test_every_command_has_help_with_an_example():
    for command in COMMANDS:
        done = nodetender(command, "--help")
        assert (done.status, f"example:\n  nodetender {command}" in done.out) == (0, True)


def test_help_imports_no_library():
    script = (
        "import atexit, sys; from nodetender_cli.main import main;"
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main(['plan', '--help'])"
    )

    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert "nodetender_cli.parser" in done.stderr.split()
    assert not {"boto3", "botocore", "kubernetes", "pydantic", "rich", "yaml"} & set(done.stderr.split())


def test_plan_offers_every_kind_of_event_that_disrupts_or_starts_an_instance():
    others = {Kind.MISSING, Kind.IN_SERVICE, Kind.LAUNCH, Kind.REPLACED, Kind.ZONAL_SHIFT}
    assert set(EVENTS) == set(Kind) - others


@pytest.mark.parametrize(
    ("arguments", "settings", "status", "says"),
    [
        (["grant"], {"clusters": ["red"], "polcy": {}}, 2, "polcy: unknown key"),
        (["pause", "--config", "absent.yaml"], None, 2, "absent.yaml: No such file"),
        (["grant", "--cluster", "green"], {"clusters": ["red"]}, 2, "'green' is not listed"),
        (["pause", "green"], {"clusters": ["green"]}, 2, "serves red, blue, but not green."),
        (["pause", "bleu"], None, 2, "serves red, blue, but not bleu. Did you mean blue?"),
        (["release", "rde", "--yes"], None, 1, "serves red, blue, but not rde. Did you mean red?"),
        (["pause", "--profile", "absent"], None, 1, "(absent) could not be found"),
        (["pause", "--context", "absent"], None, 2, "no context named absent"),
        (["plan", "--cluster", "red", "--event", "spot"], None, 2, "--event needs a Node"),
        (["plan", "../pods", "--cluster", "red", "--event", "spot"], None, 1, "found no Node"),
        (["doctor", "--cluster", "red", "--stack", "absent"], None, 1, "no stack named absent"),
        (["release", "red,blue", "--yes"], None, 2, "one cluster at a time"),
    ],
)
def test_a_mistake_is_one_line(arguments, settings, status, says):
    done = nodetender(*arguments, settings=settings)

    assert (done.status, done.out) == (status, "")
    assert says in done.error


def test_an_empty_name_does_not_mean_every_cluster(red):
    assert nodetender("pause", "").status == 2
    assert not is_paused(red)


def test_with_no_settings_the_clusters_are_those_of_the_stack(stack, red, blue):
    done = nodetender("pause")

    assert (done.status, is_paused(red), is_paused(blue)) == (0, True, True)
    assert "stack nodetender (red, blue)" in done.err


@pytest.fixture
def deployed_to_drain_on_rebalance(stack, monkeypatch):
    """As if CDK had made red, which then goes by a stand-in in the settings."""
    policy = {"rebalance": "drain", "rebalance_min_age": "0s", "delete_at_deadline": False}
    settings = Settings(clusters=[{"name": "cdk-1234", "policy": policy}])
    entry = outputs.settings_entry(stack.outputs["InstallationName"], settings)
    monkeypatch.setitem(stack.aws.templates, "nodetender", {"Metadata": dict([entry])})
    [names] = [one for one in stack.aws.stacks[0]["Outputs"] if one["OutputKey"] == "RealClusterNames"]
    monkeypatch.setitem(names, "OutputValue", '{"cdk-1234":"red"}')


@pytest.mark.usefixtures("deployed_to_drain_on_rebalance")
def test_the_deployed_settings_count_unless_a_file_is_named(stack, red, blue):
    def drains(cluster, *arguments, **options):
        instance, _ = join(stack, cluster)
        done = nodetender("plan", instance.id, "--event", "rebalance", *arguments, **options)
        assert done.status == 0, done.err
        return "cordon" in done.out

    assert drains(red)
    assert drains(red, "--cluster", "red")
    assert drains(red, "--context", "red")
    assert drains(red, settings={"clusters": ["red"]})
    assert not drains(red, "--config", "nodetender.yaml", settings={"clusters": ["red"]})
    assert not drains(blue, "--cluster", "blue")


@pytest.mark.usefixtures("deployed_to_drain_on_rebalance")
def test_grant_prints_for_the_stack_only_when_it_is_named():
    def may_delete_pods(*arguments):
        manifests = nodetender("grant", "--print", "--json", "--cluster", "red", *arguments).json["items"]
        rules = [rule for manifest in manifests for rule in manifest.get("rules", ())]
        return any((rule["resources"], rule["verbs"]) == (["pods"], ["delete"]) for rule in rules)

    assert may_delete_pods()
    assert not may_delete_pods("--stack", "nodetender")


OLD_FILE = {"clusters": ["red"], "policy": {"mode": "dry-run"}}


def test_an_old_file_in_the_folder_changes_nothing_and_its_drift_is_said(stack, red, blue):
    instance, _ = join(stack, red)

    planned = nodetender("plan", instance.id, "--event", "spot", settings=OLD_FILE)
    paused = nodetender("pause", settings=OLD_FILE)

    assert "only be logged" not in planned.out
    assert (paused.status, is_paused(red), is_paused(blue)) == (0, True, True)
    for done in (planned, paused):
        assert "cluster blue is only in the stack" in done.err
        assert "policy.mode is act in the stack and dry-run in the file" in done.err


def test_a_file_that_is_named_counts_and_its_drift_is_said(red, blue):
    done = nodetender("pause", "--config", "nodetender.yaml", settings=OLD_FILE)

    assert (is_paused(red), is_paused(blue)) == (True, False)
    assert "cluster blue is only in the stack" in done.err


@pytest.mark.parametrize("same", [{"clusters": ["blue", "red"]}, {"policy": {"hook_timeout": 3600}}])
def test_the_same_settings_in_other_words_are_no_drift(same):
    assert "differs" not in nodetender("resume", settings=same).err


def test_a_broken_file_does_not_stop_a_pause(red, blue):
    done = nodetender("pause", settings={"polcy": {}})

    assert (done.status, is_paused(red), is_paused(blue)) == (0, True, True)
    assert "polcy: unknown key" in done.err


def test_a_pause_by_the_file_alone_does_what_it_can_but_is_no_success(stack, red, blue, monkeypatch):
    monkeypatch.setitem(stack.aws.templates, "nodetender", {"Metadata": {}})

    done = nodetender("pause", settings=OLD_FILE)

    assert (done.status, is_paused(red), is_paused(blue)) == (1, True, False)
    assert "some of its clusters may be left out" in done.error


def test_settings_from_a_newer_release_stop_nothing_but_a_grant(stack, deploy, red, blue):
    override = {"match": {"a": "b"}, "policy": {"mode": "new"}}
    clusters = [{"name": "red", "new": {}, "overrides": [override]}, {"name": "blue", "cluster_id": "alone"}]
    deploy({"clusters": clusters, "policy": {"rebalance": "new"}, "newer": 1})
    beat(stack)

    assert "Upgrade nodetender first" in nodetender("grant").error
    for arguments in (["pause"], ["doctor"], ["release", "red", "--yes"]):
        done = nodetender(*arguments)
        assert (done.status, "upgrade nodetender" in done.err) == (0, True), done
    assert is_paused(blue)


def test_a_named_cluster_is_still_reached_when_the_stack_has_lost_its_settings(stack, red, monkeypatch):
    monkeypatch.setitem(stack.aws.templates, "nodetender", {"Metadata": {}})

    unnamed, named = nodetender("pause"), nodetender("pause", "red")

    assert (unnamed.status, named.status, is_paused(red)) == (1, 0, True)
    assert "lost its settings" in unnamed.error
    assert "The stack's settings are not known: " in named.err


def test_profile_and_region_choose_the_stack(stack, red, blue, tmp_path, monkeypatch):
    keys = {
        name: os.environ.get(name)
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    }
    lines = [f"{name.lower()} = {value}" for name, value in keys.items() if value]
    (tmp_path / "config").write_text("\n".join(["[profile ops]", *lines]))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    for name in keys:
        monkeypatch.delenv(name, raising=False)

    done = nodetender("pause", "--profile", "ops", "--region", stack.region.upper())

    assert (done.status, is_paused(red), is_paused(blue)) == (0, True, True)


def test_it_tells_its_version():
    assert nodetender("--version").out == f"nodetender {__version__}\n"


def test_bash_completes_a_commands_flags():
    ask = 'COMP_WORDS=(nodetender plan --ev); COMP_CWORD=2; _shtab_nodetender; echo "${COMPREPLY[@]}"'
    script = f"{nodetender('completion', 'bash').out}\n{ask}"

    assert subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout == "--event\n"


def test_with_no_stack_the_cluster_is_the_current_contexts(stack, red, blue, monkeypatch):
    monkeypatch.setattr(stack.aws, "stacks", [])

    assert nodetender("pause").status == 0
    assert (is_paused(red), is_paused(blue)) == (True, False)


def test_with_no_stack_here_a_file_for_another_place_pauses_nothing(stack, red, monkeypatch):
    monkeypatch.setattr(stack.aws, "stacks", [])

    done = nodetender("pause", settings={"clusters": ["red"], "region": "eu-west-1"})

    assert (done.status, "eu-west-1" in done.error, is_paused(red)) == (2, True, False)


@pytest.mark.parametrize("current", ["", "deleted"])
def test_a_context_may_run_a_plugin_and_needs_no_aws_nor_a_current_one(blue, tmp_path, monkeypatch, current):
    arn = "arn:aws:eks:us-east-1:123456789012:cluster/blue"
    config = yaml.safe_load(kubeconfig.render(blue.admin_context._replace(name=arn)))
    version = "client.authentication.k8s.io/v1"
    credential = {"apiVersion": version, "kind": "ExecCredential", "status": {"token": blue.admin_token}}
    plugin = {"apiVersion": version, "command": "echo", "args": [json.dumps(credential)]}
    config["users"][0]["user"] = {"exec": plugin}
    (tmp_path / "config").write_text(yaml.safe_dump(config | {"current-context": current}))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    for name in ("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)

    done = nodetender("pause", "--context", arn, "--json", settings={"clusters": ["red", "blue"]})

    assert {name: one["changed"] for name, one in done.json.items()} == {"blue": True}
    assert is_paused(blue)


@pytest.mark.parametrize(
    "way", [{"role_arn": "arn:aws:iam::444455556666:role/tender"}, {"kubeconfig_secret": SECRET}]
)
def test_a_cluster_outside_our_eks_is_reached_only_by_a_context(way, deploy, red, blue, monkeypatch):
    deploy({"clusters": [{"name": "red", **way}, "blue"]})
    with monkeypatch.context() as patch:
        patch.setenv("KUBECONFIG", os.devnull)
        done = nodetender("pause")
    assert (done.status, is_paused(red), is_paused(blue)) == (1, False, True)
    assert "--cluster red --context NAME" in done.error

    assert nodetender("pause").status == 0
    assert is_paused(red)

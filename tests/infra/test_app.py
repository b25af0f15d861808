"""The app, run as the CDK CLI runs it."""

import json
import subprocess
import sys

import pytest

from nodetender_cdk import cache
from tests.infra import offline
from tests.infra.templates import Template


def run_app(folder, *options, environment=(), **context):
    return subprocess.run(
        [sys.executable, *options, "-m", "nodetender_cdk.app"],
        cwd=folder,
        env=offline.environment(CDK_CONTEXT_JSON=json.dumps(context), CDK_OUTDIR=str(folder / "out"))
        | dict(environment),
        capture_output=True,
        text=True,
    )


def test_the_context_names_the_stack_the_cluster_and_the_settings(tmp_path):
    (tmp_path / "trial.yaml").write_text("policy:\n  mode: dry-run\n")

    done = run_app(tmp_path, stack="trial", cluster="prod", config="trial.yaml")

    assert done.returncode == 0, done.stderr
    template = Template(tmp_path / "out/trial.template.json")
    settings = template.settings()
    assert (settings.clusters[0].name, settings.policy.mode) == ("prod", "dry-run")
    assert template.one("Lambda::Function", "Consumer")["Architectures"] == ["arm64"]
    assert set(template.raw["Outputs"]) == {
        "RealClusterNames",
        *("InstallationName", "DashboardName", "LogGroupName"),
        *("WarningsQueueUrl", "ChangesQueueUrl", "DeadLetterQueueUrl"),
        *("ConsumerName", "ConsumerRoleArn", "SweepName", "SweepRoleArn"),
    }


@pytest.mark.parametrize(
    ("context", "line"),
    [
        ({"config": "bad.yaml"}, "bad.yaml: policy.rebalanse: unknown key"),
        ({"config": "absent.yaml"}, "absent.yaml: No such file or directory"),
        ({"config": "two.yaml", "cluster": "red"}, "a deploy covers every cluster"),
        ({"config": "far.yaml"}, "the settings are for the Region eu-west-1, but us-east-1 is chosen"),
        ({"config": "theirs.yaml"}, "the settings are for the account 444455556666, but the credentials"),
        ({}, "no cluster is named"),
        ({"cluster": "prod", "stack": "my_stack"}, "stack: should be letters, digits and hyphens"),
    ],
)
def test_bad_settings_stop_synth_with_one_line_before_cdk_is_imported(tmp_path, context, line):
    (tmp_path / "bad.yaml").write_text("clusters: [prod]\npolicy:\n  rebalanse: drain\n")
    (tmp_path / "two.yaml").write_text("clusters: [red, blue]\n")
    (tmp_path / "far.yaml").write_text("clusters: [prod]\nregion: eu-west-1\n")
    (tmp_path / "theirs.yaml").write_text("clusters: [prod]\naccount: 444455556666\n")
    place = {"CDK_DEFAULT_ACCOUNT": "111122223333", "CDK_DEFAULT_REGION": "us-east-1"}

    done = run_app(tmp_path, "-X", "importtime", environment=place, **context)

    (said,) = (text for text in done.stderr.splitlines() if not text.startswith("import time:"))
    assert (done.returncode, done.stdout) == (1, "")
    assert said.startswith(f"nodetender: {line}")
    assert "aws_cdk" not in done.stderr


def test_a_cache_folder_that_the_users_group_can_write_to_does_not_stop_synth(tmp_path):
    shared = tmp_path / "cache"
    shared.mkdir()
    shared.chmod(0o775)
    (shared / "nodetender").symlink_to(cache.root())  # spares the downloads

    done = run_app(tmp_path, environment={"XDG_CACHE_HOME": str(shared)}, cluster="prod")

    assert done.returncode == 0, done.stderr

"""The real CDK CLI, OpenTofu and its AWS provider, against moto on loopback. `make test-deploy` runs this.

The provider is a download of 300 MB, so the file's name keeps it out of `make test`. moto takes the uploads,
and creates, updates and deletes the stack. It skips the types that it does not know (access entries, queue
policies and alarms among them), checks no template rule and runs no function, so no canary ever comes.
"""

import json
import re
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import boto3
import pytest

from nodetender.settings import Settings
from nodetender_cdk import app, export, programs
from nodetender_cli.main import main
from nodetender_local.identities import ACCOUNT, OPERATOR, REGION
from nodetender_local.loopback import HOST, Port
from nodetender_local.waiting import wait_for
from tests.infra import offline

CHECKOUT = Path(__file__).parents[2]
PROVIDER_VERSION = "6.46.0"
TOOLS = ("opentofu==1.11.5", f"terraform-provider-aws=={PROVIDER_VERSION}")
DRY_RUN = {
    "account": ACCOUNT,
    "region": REGION,
    "tags": {"team": "platform"},
    "policy": {"mode": "dry-run"},
}
ACTING = DRY_RUN | {"policy": {}}
ROOT_MODULE = """
provider "aws" {
  s3_use_path_style = true
}

module "nodetender" {
  source = "./out"
  bucket = "artifacts"
}
"""


@pytest.fixture
def moto(tmp_path):
    """The environment of a child that talks to a new moto, and whose proxy lets it reach nothing else."""
    app.synth(Settings(clusters=["any"]), tmp_path / "warm")  # downloads what the children's synths need
    with closing(Port()) as port, closing(Port()) as nowhere:
        command = [sys.executable, "-m", "moto.server", "-H", HOST, "-p", str(port.number)]
        server = subprocess.Popen(command, env=offline.environment(), stderr=subprocess.DEVNULL)
        try:
            wait_for(lambda: is_listening(port), "moto")
            proxy, direct = f"http://{nowhere.address}", f"{HOST},localhost"
            yield offline.environment(
                **OPERATOR.environment(f"http://{port.address}"),
                **dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"], proxy),
                **dict.fromkeys(["NO_PROXY", "no_proxy"], direct),
                # moto finds the bucket in a template's URL only under this name.
                AWS_ENDPOINT_URL_S3_FOR_CLOUDFORMATION=f"http://localhost:{port.number}",
                CDK_HOME=str(tmp_path),
                NO_COLOR="1",
            )
        finally:
            server.kill()
            server.wait()


def is_listening(port):
    with suppress(OSError), socket.create_connection((HOST, port.number)):
        return True


def run(*command, cwd, env, succeeds=True):
    done = subprocess.run(
        command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    output = done.stdout.decode()
    assert (done.returncode == 0) == succeeds, output
    return output


def client(service, moto):
    return boto3.client(service, REGION, endpoint_url=moto["AWS_ENDPOINT_URL"])


def stacks(moto):
    described = client("cloudformation", moto).describe_stacks()["Stacks"]
    return {one["StackName"]: one for one in described if one["StackName"] != "CDKToolkit"}


def modes_that_the_commands_read(moto):
    code = """
from nodetender.aws.clients import Aws
from nodetender_cli.deployed import find
settings = find(Aws(), None).settings
print(*(settings.policy_for(cluster).mode for cluster in settings.clusters))
"""
    return run(sys.executable, "-c", code, cwd=CHECKOUT, env=moto).split()


def test_make_deploy_checks_then_uploads_creates_updates_and_destroys(moto, stack, tmp_path):
    config, assembly = tmp_path / "settings.yaml", tmp_path / "assembly"
    # The clusters are the local stack's, so that `grant` has real ones.
    environment = moto | {"AWS_ENDPOINT_URL_EKS": stack.aws.endpoint}

    def make(target, arguments, *more, succeeds=True, **overrides):
        variables = [f"CONFIG={config}", f"ARGS={arguments} --no-notices -o {assembly}", *more]
        command = ("make", "-s", target, *variables)
        return run(*command, cwd=CHECKOUT, env=environment | overrides, succeeds=succeeds)

    def deploy(*more, **overrides):
        # moto gives no outputs to a stack that a change set made, and forgets a parameter's default.
        arguments = "--require-approval never --method direct --no-previous-parameters"
        # The last step, `doctor`, always fails here. `WAIT=` spares the three minutes that it would wait.
        return make("deploy", arguments, "WAIT=", *more, succeeds=False, **overrides)

    config.write_text(json.dumps(DRY_RUN | {"clusters": ["red", "blue"]}))
    assert "is not bootstrapped" in deploy()
    make("cdk", "bootstrap")
    assert f"the settings are for the Region {REGION}" in deploy(AWS_REGION="eu-west-1")
    assert not stacks(moto)

    assert make("cdk", "synth --quiet --strict --no-path-metadata --no-asset-metadata") == ""
    without_cli = app.synth(Settings(clusters=["red", "blue"], **DRY_RUN), tmp_path / "plain")
    assert (assembly / without_cli.name).read_text() == without_cli.read_text()

    said = deploy()
    assert re.search(r"ok +stack +nodetender in us-east-1", said), said
    assert re.search(r"fail +heartbeat", said), said
    assert stacks(moto)["nodetender"]["Tags"] == [{"Key": "team", "Value": "platform"}]
    assert modes_that_the_commands_read(moto) == ["dry-run", "dry-run"]

    config.write_text(json.dumps(ACTING | {"clusters": ["red"]}))
    assert "clusters.red.mode: dry-run to act" in make("cdk", "diff --no-change-set")
    assert "would stop serving blue" in deploy()
    assert modes_that_the_commands_read(moto) == ["dry-run", "dry-run"]
    said = deploy("YES=1")
    assert modes_that_the_commands_read(moto) == ["act"], said

    make("cdk", "destroy --force")
    assert not stacks(moto)


def test_the_module_validates_plans_uploads_creates_updates_and_destroys(moto, tmp_path):
    tools = programs.install(*TOOLS)
    # conda-forge files the provider under Terraform's registry, and OpenTofu looks under its own.
    provider = f"hashicorp/aws/{PROVIDER_VERSION}/linux_amd64"
    plugins = tmp_path / "plugins"
    (link := plugins / "registry.opentofu.org" / provider).parent.mkdir(parents=True)
    link.symlink_to(tools.parent / "plugins/registry.terraform.io" / provider)
    (no_configuration := tmp_path / "tofurc").touch()
    environment = moto | {"TF_CLI_CONFIG_FILE": str(no_configuration)}
    (tmp_path / "main.tf").write_text(ROOT_MODULE)
    s3 = client("s3", moto)
    s3.create_bucket(Bucket="artifacts")

    def tofu(command, *arguments, succeeds=True):
        arguments = (tools / "tofu", command, "-no-color", *arguments)
        return run(*arguments, cwd=tmp_path, env=environment, succeeds=succeeds)

    def write(settings):
        (config := tmp_path / "settings.yaml").write_text(json.dumps(settings))
        assert main(["export", str(tmp_path / "out"), "--config", str(config), "--cluster", "prod"]) == 0
        return json.loads((tmp_path / "out" / export.MANIFEST).read_text())["zip"]

    def zips():
        keys = [one["Key"] for one in s3.list_objects_v2(Bucket="artifacts").get("Contents", ())]
        return [key for key in keys if key.endswith(".zip")]

    write(DRY_RUN | {"region": "eu-west-1", "account": "444455556666"})
    tofu("init", f"-plugin-dir={plugins}")
    tofu("fmt", "-check", "-diff", "out")
    assert "Warning" not in tofu("validate")
    refusal = tofu("plan", succeeds=False)
    assert "for another Region" in refusal
    assert "for another account" in refusal

    first = write(DRY_RUN)
    assert "Warning" not in tofu("apply", "-auto-approve")
    assert zips() == [first]
    assert stacks(moto)["nodetender"]["Tags"] == [{"Key": "team", "Value": "platform"}]
    assert modes_that_the_commands_read(moto) == ["dry-run"]
    tofu("plan", "-detailed-exitcode")  # nothing is left to do

    second = write({"tags": DRY_RUN["tags"]})  # as by default, it names no account or Region
    assert re.search(r'"clusters.prod.mode" += "dry-run" -> "act"', tofu("plan", "-out=plan"))
    applied = tofu("apply", "plan")
    # A rollback would need the old zip.
    assert applied.index("stack.this: Modifications complete") < applied.index("Destroying...")
    assert zips() == [second]
    assert modes_that_the_commands_read(moto) == ["act"]

    tofu("destroy", "-auto-approve")
    assert (stacks(moto), zips()) == ({}, [])

"""The functions' asset, run by the functions' Python with nothing else installed."""

import base64
import hashlib
import importlib.metadata
import json
import os
import subprocess
from pathlib import Path

import pytest

from nodetender.settings import Settings
from nodetender_cdk import bundle, prune
from tests.infra import offline

OURS = {"nodetender", "nodetender_functions", "settings.json"}
ELF_MACHINES = {"x86_64": 62, "arm64": 183}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    before = os.umask(0o077)
    try:
        bundle.build(Settings(clusters=["prod"]), folder, "x86_64")
    finally:
        os.umask(before)
    return folder


def run_in(folder, code):
    done = subprocess.run(
        [bundle.python(), "-S", "-B", "-E", "-c", code],
        cwd=folder,
        env=offline.environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """The hash of every file in the pinned wheels, as their publishers recorded it."""
    folder = tmp_path_factory.mktemp("wheels")
    bundle.install_libraries(folder, "x86_64")
    return {
        str(file): file.hash.value
        for distribution in importlib.metadata.distributions(path=[str(folder)])
        for file in distribution.files
        if file.hash and file.parts[0] != "bin"  # the installer writes those
    }


@pytest.fixture(scope="module")
def shipped(built):
    return {
        str(name): base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest()).decode().rstrip("=")
        for path in built.rglob("*")
        for name in [path.relative_to(built)]
        if path.is_file() and path.suffix != ".pyc" and name.parts[0] not in OURS
    }


def test_every_library_file_is_byte_for_byte_the_published_one(shipped, published):
    assert {"kubernetes/__init__.py", "botocore/data/endpoints.json"} <= shipped.keys()
    assert [name for name, digest in shipped.items() if published.get(name) != digest] == []


def test_only_whole_packages_and_services_are_left_out(shipped, published):
    in_use = {Path(name).parent for name in shipped}
    left_out = [Path(name) for name in published.keys() - shipped.keys()]

    assert [name for name in left_out if name.parent in in_use] == []
    assert not {name.parts[2] for name in left_out if name.parts[0] == "botocore"} & {*prune.SERVICES}


def test_a_client_can_be_made_for_each_service(built):
    code = f"""
import boto3, json
print(json.dumps([boto3.client(name).meta.service_model.service_name for name in {prune.SERVICES}]))
"""

    assert run_in(built, code) == list(prune.SERVICES)


def test_the_bytecode_comes_from_the_pinned_python():
    pin = json.loads(bundle.PYTHON_PIN.read_text())
    (record,) = (bundle.python().parents[1] / "conda-meta").glob("python-3*.json")

    installed = json.loads(record.read_text())

    assert (installed["version"], installed["sha256"]) == (pin["version"], pin["sha256"][installed["subdir"]])


@pytest.mark.parametrize(
    ("region", "domain"),
    [
        ("us-east-1", "amazonaws.com"),
        ("us-gov-west-1", "amazonaws.com"),
        ("cn-north-1", "amazonaws.com.cn"),
        ("eusc-de-east-1", "amazonaws.eu"),
        ("us-iso-east-1", "c2s.ic.gov"),
        ("zz-new-1", "amazonaws.com"),
    ],
)
def test_a_token_names_the_sts_of_its_partition(built, region, domain):
    code = f"""
import base64, json
from botocore.credentials import Credentials
from nodetender.aws.access import Token

token = Token(Credentials("testing", "testing"), "{region}", "prod")()
print(json.dumps(base64.urlsafe_b64decode(token.removeprefix("k8s-aws-v1.") + "==").decode()))
"""

    assert run_in(built, code).startswith(f"https://sts.{region}.{domain}/?Action=GetCallerIdentity&")


def test_native_code_is_for_the_functions_processor(built, plain):
    for folder, architecture in ((built, "x86_64"), (plain.asset(), "arm64")):
        assert {path.read_bytes()[18] for path in folder.rglob("*.so")} == {ELF_MACHINES[architecture]}


def test_every_module_has_bytecode_that_is_used_unchecked(built):
    magic = run_in(built, "from importlib.util import MAGIC_NUMBER; print(list(MAGIC_NUMBER))")
    unchecked_hash = (1).to_bytes(4, "little")

    headers = {
        (path.parent / "__pycache__" / f"{path.stem}.cpython-313.pyc").read_bytes()[:8]
        for path in built.rglob("*.py")
    }

    assert headers == {bytes(magic) + unchecked_hash}


def test_lambda_can_read_it_whatever_the_umask(built):
    assert {path.stat().st_mode & 0o444 for path in built.rglob("*")} == {0o444}


def test_it_is_small_and_holds_no_tools(built):
    assert sum(path.stat().st_size for path in built.rglob("*") if path.is_file()) < 80e6  # Lambda takes 250
    assert {path.name for path in built.glob("nodetender*")} == {"nodetender", "nodetender_functions"}


def test_the_same_settings_give_the_same_asset(plain, synth):
    # Otherwise every deploy would replace the functions' code.
    assert synth({"clusters": ["prod"]}).asset().name == plain.asset().name


def test_the_libraries_load_without_what_was_left_out(built):
    code = """
import json, yaml
from aws_lambda_powertools import Logger, Metrics
from aws_lambda_powertools.utilities.batch import BatchProcessor
from kubernetes.client import ApiClient, Configuration
from nodetender.settings import Settings

(cluster,) = Settings.model_validate_json(open("settings.json").read()).clusters
print(json.dumps(ApiClient(Configuration(host=f"https://{cluster.name}")).configuration.host))
"""

    assert run_in(built, code) == "https://prod"

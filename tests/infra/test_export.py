"""`nodetender export`. `deploys.py` takes what it writes through OpenTofu."""

import hashlib
import json
import os
import shutil
import zipfile

import cfnlint.api
import pytest
import yaml

from nodetender.kube import rbac
from nodetender.settings import Settings
from nodetender_cdk import export, outputs
from nodetender_cli.main import main
from tests.infra.conftest import COMPANY
from tests.infra.templates import REGION, Template


def run_export(settings, folder):
    (config := folder.with_suffix(".yaml")).write_text(json.dumps(settings))
    return main(["export", str(folder), "--config", str(config)])


def content_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "out"
    assert run_export(COMPANY, folder) == 0
    return folder


def test_the_template_is_the_constructs_but_for_where_the_code_is(exported, company):
    ours, cdks = Template(exported / "template.json").raw, company.raw
    (archive,) = exported.glob("*.zip")

    for name in company.all("Lambda::Function"):
        code = ours["Resources"][name]["Properties"].pop("Code")
        assert code == {"S3Bucket": {"Ref": "Bucket"}, "S3Key": archive.name}
        del cdks["Resources"][name]["Properties"]["Code"]
        role = cdks["Resources"][name]["Properties"]["Role"]["Fn::GetAtt"][0]
        ours["Resources"][name]["DependsOn"].append(role)
    for section in ("Resources", "Outputs", "Metadata"):
        assert ours[section] == cdks[section]
    assert (list(ours["Parameters"]), len(ours["Rules"])) == (["Bucket"], 2)


def test_the_template_needs_no_bootstrap_and_passes_cfn_lint(exported):
    text = (exported / "template.json").read_text()

    assert "hnb659fds" not in text
    assert [str(match) for match in cfnlint.api.lint(text, regions=[REGION])] == []


def test_the_zip_is_named_by_its_hash_and_holds_the_asset_readable_by_anybody(exported, company):
    (archive,) = exported.glob("*.zip")
    asset = company.asset()

    with zipfile.ZipFile(archive) as opened:
        content = {name: opened.read(name) for name in opened.namelist()}
        modes = {entry.external_attr >> 16 for entry in opened.infolist()}

    assert archive.stem == hashlib.sha256(archive.read_bytes()).hexdigest()
    files = [path for path in asset.rglob("*") if path.is_file()]
    assert content == {str(path.relative_to(asset)): path.read_bytes() for path in files}
    assert modes == {0o100644}


def test_the_commands_can_read_the_stack_that_it_makes(exported):
    template = Template(exported / "template.json")
    described = [one | {"OutputValue": one["Value"]} for one in template.resolved["Outputs"].values()]

    (name,) = outputs.installations(described)

    stored = outputs.settings_in(template.raw["Metadata"], name)
    assert Settings.model_validate_json(stored) == Settings(**COMPANY)


def test_the_rbac_is_what_grant_applies(exported):
    settings = Settings(**COMPANY)

    written = list(yaml.safe_load_all((exported / "rbac.yaml").read_text()))

    assert written == json.loads(json.dumps(rbac.manifests(settings, settings.clusters[0])))


def test_the_same_settings_give_the_same_bytes(exported, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o077)
    try:
        assert run_export(COMPANY, tmp_path / "again") == 0
    finally:
        os.umask(before)

    assert content_of(tmp_path / "again") == content_of(exported)


def test_a_new_export_replaces_the_last_and_leaves_other_files_alone(exported, tmp_path):
    folder = shutil.copytree(exported, tmp_path / "out")
    theirs = {"provider.tf", "rbac-extra.yaml", f"{'0' * 64}.zip"}
    for name in theirs:
        (folder / name).touch()
    clusters = ["red", {"name": "blue", "policy": {"delete_at_deadline": False}}]

    assert run_export({"clusters": clusters}, folder) == 0

    code = Template(folder / "template.json").one("Lambda::Function", "Sweep")["Code"]["S3Key"]
    ours = {"export.json", "template.json", "nodetender.tf", code, "rbac-red.yaml", "rbac-blue.yaml"}
    assert content_of(folder).keys() == ours | theirs


@pytest.mark.parametrize("name", ["template.json", "export.json", "rbac.yaml"])
def test_a_file_of_somebody_elses_is_not_overwritten(exported, tmp_path, monkeypatch, capsys, name):
    monkeypatch.setattr(export, "stack_files", lambda *_: content_of(exported))
    (folder := tmp_path / "out").mkdir()
    (folder / name).write_text("{}")

    assert run_export(COMPANY, folder) == 2
    assert content_of(folder) == {name: b"{}"}
    assert f"{name} is not from an export" in capsys.readouterr().err


def test_bad_settings_write_nothing(tmp_path):
    assert run_export({"clusters": ["prod"], "polcy": {}}, tmp_path / "out") == 2
    assert not (tmp_path / "out").exists()

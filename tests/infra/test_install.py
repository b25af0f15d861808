"""A user's own app and the commands, with nodetender installed outside the checkout."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from nodetender_cdk import bundle, programs
from tests.infra import offline
from tests.infra.templates import Template

CHECKOUT = Path(__file__).parents[2]
UV = find_uv_bin()
APP = """
from aws_cdk import App, Stack
from nodetender_cdk import NodeTender

app = App(outdir="out")
NodeTender(Stack(app, "Platform"), "Tender", clusters=["prod"])
app.synth()
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=offline.environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, dist, folder):
    """Gives the new environment's folder of programs."""
    run(UV, "venv", "--python", sys.executable, cwd=folder)
    python = folder / ".venv/bin/python"
    run(UV, "pip", "install", "--python", python, "-c", dist / "locked.txt", requirement, cwd=folder)
    return python.parent


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--python", sys.executable, "--out-dir", folder, cwd=CHECKOUT)
    locked = folder / "locked.txt"
    run(UV, "export", "--frozen", "--no-hashes", "--no-emit-project", "-o", locked, cwd=CHECKOUT)
    run(UV, "export", "--frozen", "--no-emit-project", "-o", folder / "pylock.toml", cwd=CHECKOUT)
    return folder


def wheel(dist):
    return next(dist.glob("*.whl")).as_uri()


def git_url(dist):
    shutil.unpack_archive(next(dist.glob("*.tar.gz")), dist / "git")
    (repository,) = (dist / "git").iterdir()
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Sources"]):
        run("git", *command, cwd=repository)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_a_users_app_synthesizes_and_the_stack_exports(source, dist, tmp_path, monkeypatch):
    programs.ensure_node()
    if not shutil.which("git"):
        monkeypatch.setenv("PATH", str(programs.install("git")), prepend=":")
    python = install(f"nodetender[cdk] @ {source(dist)}", dist, tmp_path) / "python"

    run(python, "-I", "-c", APP, cwd=tmp_path)

    template = Template(tmp_path / "out/Platform.template.json")
    assert [cluster.name for cluster in template.settings().clusters] == ["prod"]
    assert (template.asset() / "nodetender_functions/__init__.py").exists()
    assert (template.asset() / "pydantic_core").exists()

    run(python.with_name("nodetender"), "export", "exported", "--cluster", "prod", cwd=tmp_path)

    suffixes = sorted(path.suffix for path in (tmp_path / "exported").iterdir())
    assert suffixes == [".json", ".json", ".tf", ".yaml", ".zip"]


def test_without_extras_the_commands_load_and_the_demo_says_what_to_install(dist, tmp_path):
    scripts = install(f"nodetender @ {wheel(dist)}", dist, tmp_path)

    imports = "from nodetender_cli import doctor, explain, grant, pause, plan, release"
    run(scripts / "python", "-I", "-c", imports, cwd=tmp_path)
    demo = subprocess.run([scripts / "nodetender", "demo"], capture_output=True, text=True)

    assert demo.returncode == 1
    assert demo.stderr.endswith("Run: pip install 'nodetender[local]'\n")
    export = subprocess.run([scripts / "nodetender", "export", tmp_path], capture_output=True, text=True)
    assert (export.returncode, export.stderr.endswith("pip install '.[cdk]'\n")) == (1, True)


@pytest.mark.parametrize("python", ["3.11", "3.13"])
@pytest.mark.parametrize(
    ("platform", "conda_name"),
    [("aarch64-apple-darwin", "osx-arm64"), ("aarch64-manylinux_2_28", "linux-aarch64")],
)
def test_the_lock_file_has_wheels_for_arm_laptops(dist, tmp_path, platform, conda_name, python):
    # All that `make install` installs. Nothing may have to be compiled.
    options = ["--dry-run", "--no-deps", "--only-binary=:all:", f"--target={tmp_path}"]
    machine = [f"--python={sys.executable}", f"--python-platform={platform}", f"--python-version={python}"]

    run(UV, "pip", "install", "--preview", *options, *machine, "-r", dist / "pylock.toml", cwd=tmp_path)

    assert conda_name in json.loads(bundle.PYTHON_PIN.read_text())["sha256"]


def test_the_demo_runs(dist, tmp_path):
    scripts = install(f"nodetender[local] @ {wheel(dist)}", dist, tmp_path)

    story = run(scripts / "nodetender", "demo", cwd=tmp_path)

    for words in ("db-0 held by PodDisruptionBudget db", "complete hook nodetender", "All as expected"):
        assert words in " ".join(story.split())
    assert re.search(r"with nodetender .* 0\.0 s$", story, re.MULTILINE)
    assert max(map(len, story.splitlines())) <= 100

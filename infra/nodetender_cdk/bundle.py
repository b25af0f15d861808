"""Builds the functions' code for Lambda, on any machine and without Docker."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from uv import find_uv_bin

from nodetender.deployment import SETTINGS_FILE
from nodetender.settings import Settings
from nodetender_cdk import cache, programs, prune

PINS = Path(__file__).with_name("lambda-requirements.txt")
PYTHON_PIN = Path(__file__).with_name("lambda-python.json")  # conda-forge's build, for each platform
_PYTHON = json.loads(PYTHON_PIN.read_bytes())
PYTHON = _PYTHON["version"].rpartition(".")[0]  # Lambda's runtime
_PACKAGES = ("nodetender", "nodetender_functions")
_PLATFORMS = {"arm64": "aarch64-manylinux_2_34", "x86_64": "x86_64-manylinux_2_34"}  # Amazon Linux 2023


def build(settings: Settings, target: Path, architecture: str = "arm64") -> None:
    """Fills `target` with the libraries, our packages and the settings."""
    for package in _PACKAGES:
        shutil.copytree(_source_of(package), target / package, ignore=shutil.ignore_patterns("__pycache__"))
    _compile(target)
    shutil.copytree(_libraries(architecture), target, dirs_exist_ok=True)
    (target / SETTINGS_FILE).write_text(settings.to_json(), encoding="utf-8")
    # Lambda reads the files as another user, whatever the umask was here.
    for path in target.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)


def python() -> Path:
    """The pinned interpreter. What runs is its bytecode, so whichever Python is at hand will not do."""
    platform = programs.platform()
    if platform not in _PYTHON["sha256"]:
        raise programs.InstallError(f"cannot bundle the functions on {platform}: no Python is pinned for it")
    return programs.install(f"python=={_PYTHON['version']}[sha256={_PYTHON['sha256'][platform]}]") / "python"


def install_libraries(target: Path, architecture: str) -> None:
    """The pinned wheels, checked against their hashes and unpacked."""
    _run(
        find_uv_bin(),
        "pip",
        "install",
        "--quiet",
        f"--directory={target}",  # away from the settings of whatever project we are called in
        f"--target={target}",
        f"--requirements={PINS}",
        "--require-hashes",
        "--no-deps",
        "--only-binary=:all:",
        "--no-installer-metadata",
        "--link-mode=copy",  # the cache may be on another disk
        f"--python={sys.executable}",
        f"--python-version={PYTHON}",
        f"--python-platform={_PLATFORMS[architecture]}",
    )


def _source_of(package: str) -> Path:
    spec = find_spec(package)
    if not spec or not spec.origin:
        raise ModuleNotFoundError(f"{package} is not installed")
    return Path(spec.origin).parent


def _libraries(architecture: str) -> Path:
    def fill(target: Path) -> None:
        print(f"Bundling the functions' libraries for {architecture}, once", file=sys.stderr)
        install_libraries(target, architecture)
        prune.prune(target)
        _compile(target)

    inputs = (PINS, PYTHON_PIN, __file__, prune.__file__)
    recipe = "".join(Path(path).read_text(encoding="utf-8") for path in inputs)
    return cache.folder(f"libraries-{architecture}", recipe, fill)


def _compile(folder: Path) -> None:
    # Lambda's disk is read-only, so without bytecode every cold start compiles. The zip file drops
    # modification times, so bytecode that checked them would count as stale.
    options = ["-q", "-f", "--invalidation-mode=unchecked-hash", "-s", str(folder), "-p", "/var/task"]
    _run(str(python()), "-I", "-m", "compileall", *options, str(folder))


def _run(*command: str) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        cause = " ".join((done.stderr + done.stdout).split())
        raise programs.InstallError(f"cannot bundle the functions: {cause}")

"""Programs from conda-forge, so that a machine needs nothing but Python."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

from nodetender_cdk import cache

NODE = "nodejs=24"
OLDEST_NODE = 22


class InstallError(Exception):
    """Something could not be downloaded. The text names it and the cause."""


def install(*specs: str) -> Path:
    """The folder that holds the programs of these packages, such as `etcd` or `python=3.13`."""

    def fill(prefix: Path) -> None:
        print(f"Downloading {', '.join(specs)} from conda-forge, once, to {cache.root()}", file=sys.stderr)
        try:
            asyncio.run(_install(specs, prefix))
        except Exception as error:  # rattler's errors share no other base class
            cause = " ".join(str(error).split())
            raise InstallError(f"cannot install {', '.join(specs)} from conda-forge: {cause}") from error

    prefix = cache.folder("programs", " ".join(sorted(specs)), fill)
    return prefix if os.name == "nt" else prefix / "bin"


def platform() -> str:
    """This machine's kind, by conda's name for it, such as `osx-arm64`."""
    import rattler

    return str(rattler.Subdir.current())


def ensure_node(*, with_npm: bool = False) -> None:
    """Puts Node.js on the path unless one that CDK supports is there. Importing `aws_cdk` needs it."""
    if _node_version() < OLDEST_NODE or (with_npm and not shutil.which("npm")):
        os.environ["PATH"] = os.pathsep.join([str(install(NODE)), *os.get_exec_path()])
    # CDK's bridge to Node.js stops at a cache that others can write to, as after a umask of 002.
    if not cache.is_private():
        os.environ.setdefault("JSII_RUNTIME_PACKAGE_CACHE", "disabled")


def _node_version() -> int:
    try:
        version = subprocess.check_output(["node", "--version"], text=True)
        return int(version.removeprefix("v").partition(".")[0])
    except (OSError, ValueError, subprocess.CalledProcessError):
        return 0


async def _install(specs: tuple[str, ...], prefix: Path) -> None:
    import rattler

    show_progress = sys.stderr.isatty()
    client = rattler.Client([rattler.networking.RetryMiddleware(3)])
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache.root() / "conda-index", client=client, show_progress=show_progress),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache.root() / "conda-packages", client=client, show_progress=show_progress
    )

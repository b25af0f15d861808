"""Leaves out of the bundle the whole services and packages that the functions never load.

Nothing that stays is edited, because production must run the libraries that the tests run.
"""

import shutil
from pathlib import Path

# A call to another service needs its name here, and a right in `permissions.py`.
SERVICES = (
    "arc-zonal-shift",
    "autoscaling",
    "ec2",
    "eks",
    "events",
    "secretsmanager",
    "sns",
    "sqs",
    "sts",
)

_UNUSED_PACKAGES = (
    # Kubernetes is called through the plain ApiClient, so its generated methods are never loaded.
    "kubernetes/client/api",
    "kubernetes/client/apis",
    # Its asyncio twin, and what only that needs.
    "kubernetes/aio",
    *(f"{name}*" for name in ("aio", "attr", "frozenlist", "multidict", "propcache", "yarl")),
)
# The installer writes these, with paths of the machine that built the bundle.
_INSTALLER_FILES = ("bin", ".lock", "*.dist-info/RECORD")


def prune(libraries: Path) -> None:
    unused = [path for pattern in (*_UNUSED_PACKAGES, *_INSTALLER_FILES) for path in libraries.glob(pattern)]
    unused += [path for path in libraries.glob("botocore/data/*/") if path.name not in SERVICES]
    for path in unused:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)  # it may have gone with its package

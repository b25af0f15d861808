"""`nodetender export`: the stack and the RBAC as files, for CloudFormation or Terraform. It calls no AWS."""

import json
import re
import shlex
from argparse import Namespace
from collections.abc import Collection, Iterator
from pathlib import Path

import yaml

from nodetender.errors import Failure, SettingsError
from nodetender.kube import rbac
from nodetender.settings import Settings
from nodetender.settings import file as settings_file
from nodetender_cdk import export
from nodetender_cli import terminal

# The names that change from one export to the next.
_MAY_BE_STALE = re.compile(r"[0-9a-f]{64}\.zip|rbac(-[\w.-]+)?\.yaml")


def run(arguments: Namespace) -> bool:
    settings, folder = settings_file.load_to_deploy(arguments.config, arguments.cluster), arguments.folder
    with terminal.progress("Building the template and the functions' zip"):
        files = export.stack_files(settings, arguments.stack) | _rbac_files(settings)
    try:
        _write(files, folder)
    except OSError as error:
        raise Failure(f"cannot write {error.filename or folder}: {error.strerror}") from error

    if arguments.json:
        terminal.as_json({"folder": folder, "files": list(files)})
        return True
    terminal.say(f"Wrote to {folder}: {', '.join(files)}")
    terminal.say()
    for line in _next_steps(folder, files):
        terminal.say(line)
    return True


def _rbac_files(settings: Settings) -> dict[str, bytes]:
    """One file, unless the clusters need different rights."""
    by_cluster = {f"rbac-{one.name}.yaml": _yaml(rbac.manifests(settings, one)) for one in settings.clusters}
    variants = set(by_cluster.values())
    return by_cluster if len(variants) > 1 else {"rbac.yaml": variants.pop()}


def _yaml(manifests: list[rbac.Manifest]) -> bytes:
    unshared = json.loads(json.dumps(manifests))  # YAML would write a list that two share as an alias
    return yaml.safe_dump_all(unshared, explicit_start=True, sort_keys=False).encode()


def _write(files: dict[str, bytes], folder: Path) -> None:
    """Replaces an earlier export, and touches no other file."""
    folder.mkdir(parents=True, exist_ok=True)
    earlier = _earlier_export(folder)
    if theirs := [name for name in files if (folder / name).exists() and name not in earlier]:
        raise SettingsError(f"{folder / theirs[0]} is not from an export. Move it, or choose another folder.")
    manifest = json.loads(files[export.MANIFEST])

    def list_as_ours(names: Collection[str]) -> None:
        text = json.dumps(manifest | {"files": sorted(names)}, indent=1)
        (folder / export.MANIFEST).write_bytes(f"{text}\n".encode())

    list_as_ours({*earlier, *files})  # first, so that an export that was interrupted can be run again
    for name in files.keys() - {export.MANIFEST}:
        (folder / name).write_bytes(files[name])
    for name in filter(_MAY_BE_STALE.fullmatch, earlier - files.keys()):
        (folder / name).unlink(missing_ok=True)
    list_as_ours(files)


def _earlier_export(folder: Path) -> set[str]:
    try:
        return set(map(str, json.loads((folder / export.MANIFEST).read_bytes())["files"]))
    except (FileNotFoundError, ValueError, LookupError, TypeError):  # none, or somebody else's
        return set()


def _next_steps(folder: Path, files: dict[str, bytes]) -> Iterator[str]:
    manifest = json.loads(files[export.MANIFEST])
    rbac_file = "rbac.yaml" if "rbac.yaml" in files else "rbac-CLUSTER.yaml"
    deploy = [
        *("aws", "cloudformation", "deploy", "--stack-name", manifest["stack"]),
        *("--template-file", str(folder / export.TEMPLATE), "--s3-bucket", "BUCKET"),
        *("--parameter-overrides", f"{export.BUCKET}=BUCKET", "--capabilities", "CAPABILITY_IAM"),
    ]
    if manifest["tags"]:
        deploy += ["--tags", *(f"{key}={value}" for key, value in manifest["tags"].items())]
    yield "In each cluster:"
    yield f"  {shlex.join(['kubectl', 'apply', '-f', str(folder / rbac_file)])}"
    yield "Then, with a BUCKET in the stack's Region, use the folder as a Terraform module, or run:"
    yield f"  {shlex.join(['aws', 's3', 'cp', str(folder / manifest['zip']), 's3://BUCKET/'])}"
    yield f"  {shlex.join(deploy)}"
    yield "Then check it:"
    yield f"  nodetender doctor --stack {manifest['stack']} --wait"

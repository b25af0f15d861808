"""Reads `nodetender.yaml`."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from nodetender.errors import SettingsError
from nodetender.settings import yaml as settings_yaml
from nodetender.settings.faults import NOT_A_SECTION, Fault, InvalidSettings, faults_in
from nodetender.settings.model import Settings

DEFAULT_PATH = Path("nodetender.yaml")
MAX_BYTES = 512 * 1024

# As people and editors name it by mistake. Passing one over would deploy without its `mode: dry-run`.
_NEAR_MISSES = ("nodetender.yaml", "nodetender.yml", "nodetender.yaml.txt", ".nodetender.yaml")


def load(path: Path | None = None, cluster: str | None = None) -> Settings:
    """The settings in `path`, or else in `nodetender.yaml` if there is one.

    `cluster` (names joined by commas) stands in for a `clusters` key that the file lacks. If the file has
    one, it must list them: the file's other clusters are never dropped.
    """
    path = path or default_path()
    if not path and not cluster:
        raise SettingsError(f"no cluster is named, and there is no {DEFAULT_PATH}")
    given, faults = _read(path) if path else ({}, [])
    names = names_in(cluster)
    key = next((key for key in given if key.lower() == "clusters"), "clusters")
    if names and not given.get(key):
        given[key] = names
    settings = validate(given, str(path or "settings"), *faults)
    if unlisted := set(names) - {listed.name for listed in settings.clusters}:
        raise InvalidSettings(path, Fault("clusters", f"{min(unlisted)!r} is not listed"))
    return settings


def load_to_deploy(path: Path | None, cluster: str | None) -> Settings:
    settings = load(path, cluster)
    if cluster and len(settings.clusters) > len(set(names_in(cluster))):
        raise SettingsError("a deploy covers every cluster in the settings file, so name all of them or none")
    return settings


def names_in(joined: str | None) -> list[str]:
    return [name.strip() for name in joined.split(",")] if joined else []


def validate(given: Any, source: str, *already_found: Fault) -> Settings:
    try:
        settings = Settings.model_validate(given)
    except ValidationError as invalid:
        raise InvalidSettings(source, *already_found, *faults_in(invalid)) from None
    if already_found:
        raise InvalidSettings(source, *already_found)
    return settings


def default_path() -> Path | None:
    found = sorted(path for path in Path().iterdir() if path.name.lower() in _NEAR_MISSES)
    if found and DEFAULT_PATH not in found:
        raise _unreadable(found[0], f"is not read by this name; rename it to {DEFAULT_PATH}")
    return DEFAULT_PATH if found else None


def _read(path: Path) -> tuple[dict[str, Any], list[Fault]]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise _unreadable(path, f"is larger than {MAX_BYTES // 1024} KiB")
        # YAML tells its encodings apart as JSON does. A byte that does not decode is in a comment, or else
        # its stand-in fails its key's check.
        given, faults = settings_yaml.parse(content.decode(json.detect_encoding(content), errors="replace"))
    except OSError as error:
        raise _unreadable(path, error.strerror) from None
    except settings_yaml.Malformed as error:
        raise _unreadable(path, error) from None
    if not isinstance(given, dict | None):
        raise _unreadable(path, NOT_A_SECTION)
    return given or {}, [Fault("", str(fault)) for fault in faults]


def _unreadable(path: Path, cause: object) -> InvalidSettings:
    return InvalidSettings(path, Fault("", str(cause)))

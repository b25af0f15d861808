"""Reads `nodetender.yaml`, and words what is wrong with it."""

import json
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from nodetender.errors import SettingsError
from nodetender.settings import yaml as settings_yaml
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
    path = path or _default_path()
    if not path and not cluster:
        raise SettingsError(f"no cluster is named, and there is no {DEFAULT_PATH}")
    given = _read(path) if path else {}
    names = names_in(cluster)
    key = next((key for key in given if key.lower() == "clusters"), "clusters")
    if names and not given.get(key):
        given[key] = names
    settings = validate(given, str(path or "settings"))
    if unlisted := set(names) - {listed.name for listed in settings.clusters}:
        raise _one_line(path, "clusters", f"{min(unlisted)!r} is not listed")
    return settings


def names_in(joined: str | None) -> list[str]:
    return [name.strip() for name in joined.split(",")] if joined else []


def validate(given: Any, source: str) -> Settings:
    try:
        return Settings.model_validate(given)
    except ValidationError as invalid:
        # A misspelt key also makes its right spelling missing; the misspelling is the cause.
        error = min(invalid.errors(include_input=False), key=lambda error: error["type"] != "extra_forbidden")
        key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
        key = key.removesuffix(".[key]")
        cause = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
        cause = _CAUSES[error["type"]].format_map(error.get("ctx", {})) if error["type"] in _CAUSES else cause
        raise _one_line(source, key.removeprefix("."), cause) from None


_CAUSES = {
    "extra_forbidden": "unknown key",
    "missing": "is required",
    "model_type": "should be keys and values",
    "dict_type": "should be keys and values",
    "tuple_type": "should be a list",
    "string_type": "should be text",
    "bool_parsing": "should be true or false",
    "too_short": "should not be empty",
    "too_long": "should have at most {max_length} entries",
}


def _default_path() -> Path | None:
    found = sorted(path for path in Path().iterdir() if path.name.lower() in _NEAR_MISSES)
    if found and DEFAULT_PATH not in found:
        raise _one_line(found[0], f"is not read by this name; rename it to {DEFAULT_PATH}")
    return DEFAULT_PATH if found else None


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise _one_line(path, f"is larger than {MAX_BYTES // 1024} KiB")
        # YAML tells its encodings apart as JSON does. Every value is ASCII, so a stray byte is in a comment
        # or fails its key's check.
        given = settings_yaml.parse(content.decode(json.detect_encoding(content), errors="replace"))
    except OSError as error:
        raise _one_line(path, error.strerror) from None
    except settings_yaml.Malformed as error:
        raise _one_line(path, error) from None
    if not isinstance(given, dict | None):
        raise _one_line(path, _CAUSES["dict_type"])
    return given or {}


def _one_line(*parts: object) -> SettingsError:
    text = ": ".join(str(part)[:300] for part in parts if part)
    return SettingsError("".join(char if char.isprintable() else repr(char)[1:-1] for char in text))

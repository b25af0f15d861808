"""How a local settings file differs from what is deployed."""

from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from nodetender.errors import SettingsError
from nodetender.settings import Settings
from nodetender.settings import file as settings_file
from nodetender_cli.times import span


def of_file(path: Path | None, deployed: Settings) -> list[str]:
    try:
        return list(differences(_load(path, deployed), deployed))
    except SettingsError as error:
        return [f"it cannot be read ({error})"]


def differences(local: Settings, deployed: Settings) -> Iterator[str]:
    here, there = ({one.name: one for one in side.clusters} for side in (local, deployed))
    yield from (f"cluster {name} is only in the stack" for name in there if name not in here)
    yield from (f"cluster {name} is only in the file" for name in here if name not in there)
    yield from _between(local.model_dump(exclude={"clusters"}), deployed.model_dump(exclude={"clusters"}))
    for name in filter(there.__contains__, here):
        # A cluster's policy inherits what it does not spell out, so its defaults mean nothing.
        in_file, in_stack = (side[name].model_dump(exclude_unset=True) for side in (here, there))
        yield from _between(in_file, in_stack, f"clusters.{name}")


def _load(path: Path | None, deployed: Settings) -> Settings:
    try:
        return settings_file.load(path)
    except SettingsError:  # a file may leave it to the command line to name the clusters
        return settings_file.load(path, ",".join(one.name for one in deployed.clusters))


def _between(local: Any, deployed: Any, key: str = "") -> Iterator[str]:
    if isinstance(local, dict) or isinstance(deployed, dict):
        local, deployed = local or {}, deployed or {}
        for name in local | deployed:
            yield from _between(local.get(name), deployed.get(name), f"{key}.{name}".removeprefix("."))
    elif local != deployed:
        in_stack, in_file = _short(deployed), _short(local)
        if in_stack == in_file:
            yield f"{key} differs"
        else:
            yield f"{key} is {in_stack} in the stack and {in_file} in the file"


def _short(value: Any) -> str:
    if value is None or value == ():
        return "unset"
    if isinstance(value, timedelta):
        return span(value)
    if isinstance(value, bool):
        return str(value).lower()
    words = ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return words if len(words) <= 80 and "{" not in words else "set"

"""Reads a stack's settings although a newer release wrote them, so that `pause` still works."""

from typing import Any

from pydantic import ValidationError

from nodetender.settings import Settings


def understood_part(given: Any) -> tuple[Settings, list[str]]:
    """Drops from `given` whatever this release refuses, and names it. No cluster is ever dropped."""
    dropped: list[str] = []
    while True:
        try:
            return Settings.model_validate(given), list(dict.fromkeys(dropped))
        except ValidationError as invalid:
            dropped.append(_drop(given, invalid.errors()[0]["loc"]))


def _drop(given: Any, location: tuple[int | str, ...]) -> str:
    """Removes the innermost part of `location` that is there."""
    holder, value, path = None, given, []
    for part in location:
        if not (isinstance(value, list) or (isinstance(value, dict) and part in value)):
            break
        holder, value = value, value[part]  # type: ignore[index]
        path.append(part)
    match path:
        case [] | ["clusters"]:
            raise ValueError("the clusters cannot be read")
        case ["clusters", int(at)]:
            if len(value) == 1:
                raise ValueError("a cluster's name cannot be read")
            given["clusters"][at] = {"name": value["name"]}
        case _:
            del holder[path[-1]]  # type: ignore[union-attr, arg-type]
    return ".".join(part for part in path if isinstance(part, str))

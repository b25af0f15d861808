"""The settings as a reviewer needs them: one to a line, so that a diff names the one that changed."""

import hashlib
import json
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from nodetender.settings import Settings

MAX_LINES = 1000
MAX_BYTES = 100_000  # of the 1 MB that a template may have


def readable_settings(settings: Settings) -> dict[str, str]:
    """Each cluster's mode is always there, since to remove `mode: dry-run` is to start acting."""
    modes = {f"clusters.{one.name}.mode": str(settings.policy_for(one).mode) for one in settings.clusters}
    given = settings.model_dump(exclude_unset=True)
    given["clusters"] = {cluster.pop("name"): cluster for cluster in given["clusters"]}
    lines = modes | dict(_flattened("", given))
    return lines if len(lines) <= MAX_LINES and len(json.dumps(lines)) <= MAX_BYTES else modes


def _flattened(key: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flattened(f"{key}.{name}" if key else name, inner)
    elif isinstance(value, tuple):
        for number, inner in enumerate(value):
            yield from _flattened(f"{key}[{number}]", inner)
    elif isinstance(value, timedelta):
        yield key, f"{value.total_seconds():.10g}s"
    elif isinstance(value, str) and "\n" in value:  # certificates
        yield key, f"sha256:{hashlib.sha256(value.encode()).hexdigest()[:16]}"
    elif value is not None:
        yield key, str(value).lower() if isinstance(value, bool) else str(value)

"""Reads the functions' log."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from nodetender.aws.clients import Aws, calling

Line = dict[str, Any]


@dataclass(frozen=True)
class Log:
    aws: Aws
    group: str

    def search(self, term: str, since: datetime) -> Iterator[Line]:
        """Our lines that contain `term`, oldest first. A term has no quote or backslash, so it stays one."""
        with calling(f"read the log group {self.group}"):
            pages = self.aws.client("logs").get_paginator("filter_log_events")
            messages = pages.paginate(
                logGroupName=self.group, filterPattern=f'"{term}"', startTime=int(since.timestamp() * 1000)
            ).search("events[].message")
            yield from _ours(messages)

    def of_instance(self, instance_id: str, since: datetime) -> list[Line]:
        found = (line for line in self.search(instance_id, since) if line.get("instance") == instance_id)
        return sorted(found, key=time_of)


def time_of(line: Line) -> datetime:
    return datetime.fromisoformat(line["timestamp"])


def _ours(messages: Iterator[str]) -> Iterator[Line]:
    """Lambda's own reports and the metrics share the group."""
    for message in messages:
        with suppress(ValueError):
            if isinstance(line := json.loads(message), dict) and {"message", "timestamp"} <= line.keys():
                yield line

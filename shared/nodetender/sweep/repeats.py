"""Keeps the sweep from queueing again what it queued before, and the consumer is still failing at.

A cluster refuses writes, and 150 of its instances stop. Every sweep finds the same 150 Nodes to fence, while
the first sweep's messages are still being retried. Each copy would take the consumer from other clusters.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from nodetender.sweep.compare import Comparison
from nodetender.sweep.select import Finding

RETRIED_FOR = timedelta(minutes=15)  # at least, before a message is dead-lettered


@dataclass(frozen=True)
class _Work:
    cluster: str | None
    instance_id: str
    what: tuple[str, ...]
    has_released_pods: bool

    @classmethod
    def of(cls, finding: Finding) -> "_Work":
        request = finding.request
        what = (*(notice.kind for notice in request.notices), *map(str, finding.decision.writes))
        return cls(request.cluster, request.instance_id, what, request.has_released_pods)


class Repeats:
    """A warm container's memory. A cold one has none, and queues one copy more."""

    def __init__(self) -> None:
        self._queued_at: dict[_Work, datetime] = {}

    def leave_out(self, found: Comparison, now: datetime, backlog: Callable[[], int]) -> list[Finding]:
        """The findings to queue. `backlog` counts the messages in our queues."""
        works = [_Work.of(finding) for finding in found.findings]
        self._forget_all_but(set(works), found.failures, now)
        # If the queues hold fewer than we remember, some were acknowledged, and no message has their work.
        if (repeats := sum(work in self._queued_at for work in works)) and backlog() < repeats:
            self._queued_at.clear()
        return [one for one, work in zip(found.findings, works, strict=True) if work not in self._queued_at]

    def note(self, queued: Sequence[Finding], paused: Collection[str], now: datetime) -> None:
        # A dry run or a pause leaves the work undone on purpose, and a paused hook needs each heartbeat.
        to_be_done = (one for one in queued if not one.dry_run and one.request.cluster not in paused)
        self._queued_at |= dict.fromkeys(map(_Work.of, to_be_done), now)

    def _forget_all_but(self, undone: set[_Work], unswept: Collection[str], now: datetime) -> None:
        self._queued_at = {
            work: at
            for work, at in self._queued_at.items()
            if (work in undone or work.cluster in unswept) and now - at < RETRIED_FOR
        }

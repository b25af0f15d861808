"""Gathers the log's lines into disruptions: one for each start and its outcome, and one for each dry run."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from nodetender.core.model.kinds import STATES
from nodetender_cli.log import Line, time_of

UNDER_WAY, NO_OUTCOME = "under-way", "no-outcome"

# A dry run records nothing, so the sweep finds the same maintenance or stop again each minute.
_SAME_DRY_RUN = timedelta(hours=1)


@dataclass
class Disruption:
    time: datetime
    cluster: str
    node: str | None
    instance: str
    node_pool: str | None
    reason: str
    result: str
    seconds: int | None = None  # from the start to the outcome, if the log has both
    evicted: int = 0
    deleted: list[str] = field(default_factory=list)
    blocked: dict[str, str] = field(default_factory=dict)
    fates: list[Line] = field(default_factory=list)  # in a dry run, what would have become of each pod


def acted_on(lines: Iterable[Line]) -> list[Disruption]:
    found: list[Disruption] = []
    unfinished: dict[str, Disruption] = {}
    for line in sorted((one for one in lines if one["message"] in ("started", "outcome")), key=time_of):
        earlier = unfinished.pop(line["instance"], None)
        if line["message"] == "started":
            if earlier:
                earlier.result = NO_OUTCOME
            found.append(unfinished.setdefault(line["instance"], _begun(line, line["reason"], UNDER_WAY)))
            continue
        # The start is missing if it was before the lines that were read, or in release 0.1.0.
        one = earlier or _begun(line, line["reason"], UNDER_WAY)
        found += [] if earlier else [one]
        one.seconds = round((time_of(line) - one.time).total_seconds()) if earlier else None
        one.reason, one.result, one.evicted = line["reason"], line["result"], line["evicted"]
        one.deleted, one.blocked = line["deleted"], line["blocked"]
    return found


def dry_runs(lines: Iterable[Line]) -> list[Disruption]:
    """Also what a pause held back. Keeps no line, since a week of one dry run has ten thousand."""
    found = []
    latest: dict[str, tuple[Disruption, datetime]] = {}
    for line in lines:
        reason, acts, _ = str(line.get("rule")).partition("/")
        if line.get("outcome") != "dry-run" or not acts:
            continue
        one, last_seen = latest.get(line["instance"], (None, None))
        is_recent = last_seen and time_of(line) - last_seen < _SAME_DRY_RUN
        # The states that follow a warning are part of its disruption.
        if not (one and is_recent and (reason == one.reason or reason in STATES)):
            found.append(one := _begun(line, reason, line["mode"]))
        one.fates = one.fates or line.get("fates", [])
        latest[one.instance] = one, time_of(line)
    return found


def is_dropped(lines: Iterable[Line]) -> bool:
    """Whether an instance's last decision has nothing more to do, as after its cordoned Node vanished."""
    decisions = (one for one in lines if one["message"] == "decision")
    settled = [one for one in decisions if one.get("outcome") not in ("failed", "waiting")]
    of_the_node = [one for one in settled if one.get("rule") not in ("machine", "pool")]
    return bool(of_the_node) and of_the_node[-1].get("rule") in ("none", "undo")


def _begun(line: Line, reason: str, result: str) -> Disruption:
    where = line["cluster"], line.get("node"), line["instance"], line.get("node_pool")
    return Disruption(time_of(line), *where, reason, result)

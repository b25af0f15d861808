"""From `hook_timeout`, held pods are deleted one for each PDB at a time, across the whole cluster.

A PDB is busy while one of its pods terminates. Two Nodes' passes could both find it free, so a turn is first
taken in the cluster's Lease, which only one of them can write.
"""

import hashlib
from collections.abc import Sequence
from datetime import datetime, timedelta

from nodetender.core.model.actions import TakeTurn
from nodetender.core.model.objects import Lease
from nodetender.core.model.pods import Pod, PodDisruptionBudget
from nodetender.core.steps.situation import Situation
from nodetender.core.steps.verdicts import STUCK

TURN_PREFIX = "turn.nodetender.io/"
TURN = timedelta(seconds=20)  # by when the delete has made its pod terminate, or has failed


def take_turns(held: Sequence[Pod], situation: Situation) -> tuple[frozenset[str], TakeTurn | None]:
    """The pods whose turn it is, and the write that makes it so."""
    observed, now = situation.observed, situation.now
    if observed.pdbs is None or observed.pdb_pods is None:
        return frozenset(), None
    taken = {
        key: time for key, time in observed.lease.annotations.items() if _is_running_turn(key, time, now)
    }
    busy = {*taken, *map(_key, _stopping_a_pod(observed.pdbs, observed.pdb_pods, now))}
    turns: dict[str, str] = {}
    granted = set()
    for pod in held:
        keys = set(map(_key, situation.pdbs(pod)))
        if keys.isdisjoint(busy | turns.keys()):
            granted.add(pod.key)
            turns |= dict.fromkeys(sorted(keys), (now + TURN).isoformat(timespec="seconds"))
    others = {
        key: text for key, text in observed.lease.annotations.items() if not key.startswith(TURN_PREFIX)
    }
    lease = Lease(version=observed.lease.version, annotations=others | taken | turns)
    return frozenset(granted), TakeTurn(lease) if turns else None


def _stopping_a_pod(
    pdbs: Sequence[PodDisruptionBudget], pods: Sequence[Pod], now: datetime
) -> list[PodDisruptionBudget]:
    stopping = [pod for pod in pods if pod.deletion and now <= pod.deletion + STUCK]
    return [pdb for pdb in pdbs if any(map(pdb.covers, stopping))]


def _key(pdb: PodDisruptionBudget) -> str:
    return TURN_PREFIX + hashlib.sha256(pdb.key.encode()).hexdigest()[:16]


def _is_running_turn(key: str, until: str, now: datetime) -> bool:
    """The times are in UTC and of one length, so their text sorts as they do."""
    earliest, latest = (time.isoformat(timespec="seconds") for time in (now, now + TURN * 2))
    return key.startswith(TURN_PREFIX) and earliest < until <= latest

"""Where a Node stands. The phase is derived from the mark and the Lease, and never stored."""

from enum import StrEnum

from nodetender.core.model.mark import Addition, Mark


class Phase(StrEnum):
    NOTED = "noted"  # a reason is recorded, and nothing is due
    WAITING = "waiting for a slot"
    CORDONED = "cordoned"  # and no pod is asked to leave
    DRAINING = "draining"
    SETTLED = "settled"  # the outcome has been reported
    FENCED = "fenced"  # likewise, and the instance is off


def phase_of(mark: Mark | None, *, waits_for_slot: bool = False) -> Phase | None:
    """None for a Node that we are not working on. `steps/slots.py` reads the Lease for `waits_for_slot`."""
    if not mark:
        return None
    if mark.progress and mark.progress.finished:
        return Phase.FENCED if Addition.FENCE in mark.added else Phase.SETTLED
    if has_begun_draining(mark):
        return Phase.DRAINING
    if waits_for_slot:
        return Phase.WAITING
    return Phase.CORDONED if mark.progress else Phase.NOTED


def has_begun_draining(mark: Mark | None) -> bool:
    return bool(mark and mark.progress and mark.progress.drain_start)

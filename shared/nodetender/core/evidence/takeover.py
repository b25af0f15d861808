"""A new machine can register under a dead instance's Node, which keeps the old provider ID."""

from collections.abc import Sequence
from datetime import timedelta

from nodetender.core.evidence.facts import Facts
from nodetender.core.model.kinds import MAINTENANCE, OFF, Kind
from nodetender.core.model.notices import Notice
from nodetender.core.model.observed import Instance
from nodetender.core.model.values import ROUNDING

TAKEOVER = timedelta(minutes=1)  # a Node that turns Ready this long after its instance ended has another


def reasons_kept(reasons: Sequence[Notice], facts: Facts) -> tuple[Notice, ...] | None:
    """The reasons to keep, if the Node has been taken over.

    Doubt spares the Node: a dead one soon stops being Ready, and the sweep then finds it.
    """
    node, instance, recorded = facts.observed.node, facts.observed.instance, facts.recorded
    if not (node and node.ready_since and any(reason.kind in OFF for reason in reasons)):
        return None
    began = max(node.created, instance.launched) if isinstance(instance, Instance) else node.created
    # A stop counts only once it is recorded, and then by its time as `reasons` may have corrected it.
    stops = [one for one in (*recorded, *reasons) if one.kind is Kind.STOPPED and one.time > began]
    stop = stops[-1] if stops and stops[0] in recorded else None
    # The sweep's notices bear the time at which it looked, so they are no sign that the instance was there.
    told = (one.due for one in (*recorded, *facts.notices) if one.event_id and one.kind not in MAINTENANCE)
    last_sign = stop.time if stop else max([began + ROUNDING, *told, *(one.time for one in recorded)])
    if node.ready_since <= last_sign + TAKEOVER:
        return None
    # A stopped instance has its termination still to come, which must not count as a later sign.
    if not stop and any(reason.kind is Kind.STOPPED for reason in reasons):
        stop = Notice(kind=Kind.STOPPED, time=last_sign)
    return (*filter(None, [stop]), *(reason for reason in reasons if reason.waiting_hook))

"""Which of the instances that `replace_drained` has ended have their replacement.

Auto Scaling does not say which instance replaces which. So each group's Nodes are counted against its desired
capacity, and as many of its slots stay taken as it is short.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime, timedelta

from nodetender.core.model.groups import Group
from nodetender.sweep.inventory import Inventory

GROUP_LAG = timedelta(seconds=30)  # for which an instance that we have ended may still be listed in service
OVERDUE = timedelta(minutes=15)


def replaced(inventory: Inventory, groups: Mapping[str, Group], now: datetime) -> set[str]:
    """The instances for which their group owes nothing, since it has replaced them or never ended them."""
    found: set[str] = set()
    for name, slots in _ended_by_group(inventory).items():
        group = groups.get(name, Group(name))
        kept = {id for since, id in slots if group.is_in_service(id) and now - since >= GROUP_LAG}
        ended = [id for _, id in slots if id not in kept]
        short = _shortfall(group, ended, inventory, since=slots[0][0])
        found |= {*kept, *ended[: max(0, len(ended) - short)]}
    return found


def overdue(inventory: Inventory, now: datetime) -> list[tuple[str, str]]:
    """Each instance that has waited too long for its replacement, with its group."""
    ended = _ended_by_group(inventory)
    return [(id, group) for group in ended for since, id in ended[group] if now - since >= OVERDUE]


def _ended_by_group(inventory: Inventory) -> dict[str, list[tuple[datetime, str]]]:
    """Earliest first."""
    found = defaultdict(list)
    for id in inventory.lease.slots:
        if (slot := inventory.lease.slot(id)) and slot.group and slot.since:
            found[slot.group].append((slot.since, id))
    return {group: sorted(ended) for group, ended in found.items()}


def _shortfall(group: Group, ended: Collection[str], inventory: Inventory, since: datetime) -> int:
    def has_joined(id: str) -> bool:
        # An older Node that is not Ready is no failed launch, and may itself be waiting for this slot.
        return id in inventory.ready or any(node.created < since for node in inventory.troubled.get(id, ()))

    serving = (id for id in group.members if group.is_in_service(id) and id not in ended and has_joined(id))
    return max(0, group.desired - sum(group.members[id].weight for id in serving))

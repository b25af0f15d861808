"""When Capacity Blocks end, and which instances go with them."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from nodetender.aws.clients import Aws, calling
from nodetender.aws.ec2 import Ec2
from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import SHORTEST_NOTICE, Notice

# How long before a block's end EC2 begins to terminate its instances.
CLEARED_FROM, ULTRASERVER_CLEARED_FROM = timedelta(minutes=30), timedelta(minutes=60)
# EC2 warns ten minutes before that. One more allows for its clock, and for the time between two sweeps.
NOTICE = timedelta(minutes=11)


class CapacityBlocks:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws

    def ends(self) -> dict[str, datetime]:
        """Of each active block, by the id of its reservation. An extension moves it."""
        active = [{"Name": "state", "Values": ["active"]}]
        return {
            one["CapacityReservationId"]: one["EndDate"]
            for one in self._list("describe_capacity_reservations", "CapacityReservations", Filters=active)
            if one.get("ReservationType") == "capacity-block" and one.get("EndDate")
        }

    def warnings(self, now: datetime, reservation_id: str | None = None) -> dict[str, Notice]:
        """By instance, for the blocks that are about to be cleared, or for that one."""
        near = {
            id: end
            for id, end in self.ends().items()
            if reservation_id in (None, id) and end - ULTRASERVER_CLEARED_FROM <= now + NOTICE
        }
        ultraservers = self._ultraservers() if near else set()
        found: dict[str, Notice] = {}
        for id, end in near.items():
            cleared = end - (ULTRASERVER_CLEARED_FROM if id in ultraservers else CLEARED_FROM)
            if cleared <= now + NOTICE:
                deadline = max(cleared, now + SHORTEST_NOTICE)
                notice = Notice(kind=Kind.CAPACITY_BLOCK, time=now, deadline=deadline, end=end, about=id)
                found |= {instance.id: notice for instance in Ec2(self._aws).launched_into(id)}
        return found

    def _ultraservers(self) -> set[str]:
        blocks = self._list("describe_capacity_blocks", "CapacityBlocks")
        # EC2's reference gives a plain block the type `instances`, in its list of filters.
        ultraservers = (one for one in blocks if (one.get("UltraserverType") or "instances") != "instances")
        return {id for one in ultraservers for id in one["CapacityReservationIds"]}

    def _list(self, operation: str, key: str, **request: Any) -> Iterator[dict[str, Any]]:
        with calling("read the Capacity Blocks"):
            pages = self._aws.client("ec2").get_paginator(operation)
            for page in pages.paginate(**request, PaginationConfig={"PageSize": 1000}):
                yield from page.get(key, ())

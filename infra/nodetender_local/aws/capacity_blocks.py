"""A Capacity Block, as EC2's two calls describe it."""

import secrets
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any


@dataclass
class CapacityBlock:
    end: datetime  # a later one is an extension
    ultraserver: bool = False
    id: str = field(default_factory=lambda: f"cr-0{secrets.token_hex(8)}")  # of its reservation

    @property
    def state(self) -> str:
        return "active" if datetime.now(UTC) < self.end else "expired"

    def as_reservation(self) -> dict[str, Any]:
        return {
            "CapacityReservationId": self.id,
            "CapacityBlockId": self._block_id,
            "ReservationType": "capacity-block",
            "InstanceType": "p6e-gb200.36xlarge" if self.ultraserver else "p5.48xlarge",
            "State": self.state,
            "EndDate": self.end,
            "EndDateType": "limited",
        }

    def as_block(self) -> dict[str, Any]:
        return {
            "CapacityBlockId": self._block_id,
            "CapacityReservationIds": [self.id],
            "UltraserverType": "ultraservers" if self.ultraserver else "instances",
            "State": self.state,
            "EndDate": self.end,
        }

    @property
    def _block_id(self) -> str:
        return self.id.replace("cr-", "cb-")

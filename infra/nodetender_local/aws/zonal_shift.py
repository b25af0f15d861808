"""Zonal shifts of EKS clusters. What EKS itself then does to the Nodes is not modelled."""

import uuid
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from moto.core.responses import ActionResult, BaseResponse

from nodetender_local.aws.eks import EksCluster
from nodetender_local.aws.gateway import Refusal

if TYPE_CHECKING:
    from nodetender_local.aws.cloud import Cloud

_UNITS = {"m": timedelta(minutes=1), "h": timedelta(hours=1)}


class Responses(BaseResponse):
    cloud: "Cloud"

    def __init__(self) -> None:
        super().__init__(service_name="arc-zonal-shift")
        self.automated_parameter_parsing = True

    def get_managed_resource(self) -> ActionResult:
        cluster = self._cluster()
        active = [shift for shift in cluster.zonal_shifts if shift["expiryTime"] > datetime.now(UTC)]
        names = {key: cluster.description[key] for key in ("arn", "name")}
        return ActionResult(names | {"zonalShifts": active, "autoshifts": cluster.autoshifts})

    def start_zonal_shift(self) -> ActionResult:
        cluster, lasts, now = self._cluster(), self._get_param("expiresIn"), datetime.now(UTC)
        shift: dict[str, Any] = {
            "zonalShiftId": str(uuid.uuid4()),
            "resourceIdentifier": cluster.description["arn"],
            "awayFrom": self._get_param("awayFrom"),
            "comment": self._get_param("comment"),
            "startTime": now,
            "expiryTime": now + int(lasts[:-1]) * _UNITS[lasts[-1]],
            "shiftType": "ZONAL_SHIFT",
            "appliedStatus": "APPLIED",
        }
        cluster.zonal_shifts.append(shift)
        return ActionResult(shift | {"status": "ACTIVE"})

    def cancel_zonal_shift(self) -> ActionResult:
        for cluster in self.cloud.eks.values():
            for shift in cluster.zonal_shifts:
                if shift["zonalShiftId"] == self._get_param("zonalShiftId"):
                    cluster.zonal_shifts.remove(shift)
                    return ActionResult(shift | {"status": "CANCELED"})
        raise Refusal("ResourceNotFoundException", "There is no such zonal shift.", 404)

    def _cluster(self) -> EksCluster:
        arn = unquote(self._get_param("resourceIdentifier"))
        for cluster in self.cloud.eks.values():
            described = cluster.description
            if (described["arn"], cluster.region) == (arn, self.region) and described["zonalShiftConfig"][
                "enabled"
            ]:
                return cluster
        raise Refusal("ResourceNotFoundException", f"{arn} is not a managed resource.", 404)

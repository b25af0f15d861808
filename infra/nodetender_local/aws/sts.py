"""STS, giving out credentials that the clusters' authenticators know."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from moto.core.responses import ActionResult
from moto.sts.responses import TokenResponse

from nodetender_local.identities import OPERATOR, Identity, allow

if TYPE_CHECKING:
    from nodetender_local.aws.cloud import Cloud

_OF_A_CLUSTERS_ROLE = [allow("eks:DescribeCluster"), allow("arc-zonal-shift:GetManagedResource")]


class Responses(TokenResponse):
    cloud: "Cloud"
    caller: Identity

    def assume_role(self) -> ActionResult:
        # The role is its owner's to write. For a function it can do only what it must.
        rights = OPERATOR.statements if self.caller is OPERATOR else _OF_A_CLUSTERS_ROLE
        session = self.cloud.identities.issue(self._get_param("RoleArn"), rights)
        credentials = {
            "AccessKeyId": session.access_key,
            "SecretAccessKey": session.secret_key,
            "SessionToken": session.session_token,
            "Expiration": datetime.now(UTC) + timedelta(seconds=self._get_int_param("DurationSeconds", 3600)),
        }
        user = {"Arn": _session_arn(session), "AssumedRoleId": session.access_key}
        return ActionResult({"Credentials": credentials, "AssumedRoleUser": user})

    def get_caller_identity(self) -> ActionResult:
        arn = _session_arn(self.caller)
        return ActionResult({"Arn": arn, "Account": arn.split(":")[4], "UserId": self.caller.access_key})


def _session_arn(identity: Identity) -> str:
    account, resource = identity.arn.split(":")[4:6]
    if not resource.startswith("role/"):
        return identity.arn
    return f"arn:aws:sts::{account}:assumed-role/{resource.rpartition('/')[2]}/local"

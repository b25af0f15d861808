"""Which Nodes no event can ever be matched to, and why. The sweep and `doctor` judge alike."""

import re
from datetime import datetime, timedelta
from enum import StrEnum

from nodetender.core.model.objects import Node
from nodetender.core.model.observed import Observed
from nodetender.core.model.policy import Policy
from nodetender.core.rules import left_alone

# The cloud controller sets a new Node's provider ID, and then removes this taint.
_UNINITIALIZED = "node.cloudprovider.kubernetes.io/uninitialized"
_INITIALIZING = timedelta(minutes=5)
# A zone's name begins with its Region's, also a Local Zone's such as us-west-2-lax-1a.
_REGION_IN_PROVIDER_ID = re.compile(r"aws://.*/([a-z]{2,4}(?:-[a-z]+)+-\d{1,2})[^/]*/i-\w+")


class Gap(StrEnum):
    NO_PROVIDER_ID = "no provider ID"
    FOREIGN_PROVIDER_ID = "a provider ID that names no EC2 instance"
    OTHER_REGION = "an instance in another Region"
    OTHER_ACCOUNT = "an instance in another account"


def should_be_covered(node: Node, policy: Policy, now: datetime) -> bool:
    is_joining = node.has_taint(_UNINITIALIZED) and now - node.created < _INITIALIZING
    return not (is_joining or left_alone(Observed(node=node), policy))


def gap_in_provider_id(node: Node) -> Gap | None:
    if node.instance_id:
        return None
    return Gap.FOREIGN_PROVIDER_ID if node.provider_id else Gap.NO_PROVIDER_ID


def gap_if_unlisted(node: Node, region: str) -> Gap | None:
    """What it means if EC2, in this Region, does not list the Node's instance."""
    if region_of(node) not in (None, region):
        return Gap.OTHER_REGION
    # A Node that is not Ready may just have outlived its instance.
    return None if node.not_ready_since else Gap.OTHER_ACCOUNT


def region_of(node: Node) -> str | None:
    match = _REGION_IN_PROVIDER_ID.fullmatch(node.provider_id or "")
    return match[1] if match else node.labels.get("topology.kubernetes.io/region")

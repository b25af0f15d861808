"""A zonal shift is a reason to keep a cordon of ours in that zone, and never to add one.

EKS cordons the zone's Nodes, and a Node has only one such switch. Lifting ours would lift theirs.
"""

from nodetender.core.evidence.facts import Facts
from nodetender.core.model.kinds import Family, Kind
from nodetender.core.model.mark import Addition
from nodetender.core.model.notices import Notice
from nodetender.core.model.observed import Observed
from nodetender.core.model.policy import Policy

ZONE_ID_LABEL = "topology.k8s.aws/zone-id"


def holding(facts: Facts) -> list[Notice]:
    if not (has_our_cordon(facts.observed) and _is_in_a_shifted_zone(facts.observed)):
        return []
    return facts.of(Family.SHIFT)[:1] or [
        Notice(kind=Kind.ZONAL_SHIFT, time=facts.now.replace(microsecond=0))
    ]


def expiry(reason: Notice, policy: Policy) -> None:
    """A shift can be extended, so the sweep asks until it has ended."""


def has_our_cordon(observed: Observed) -> bool:
    node = observed.node
    return bool(node and node.cordoned and node.mark and Addition.CORDON in node.mark.added)


def _is_in_a_shifted_zone(observed: Observed) -> bool:
    instance, labels = observed.last_known, observed.node.labels if observed.node else {}
    zone_id = (instance and instance.zone_id) or labels.get(ZONE_ID_LABEL)
    return zone_id in observed.shifted_zones if zone_id else bool(observed.shifted_zones)

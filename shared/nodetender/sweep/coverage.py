"""Counts the Nodes that no event can be matched to, for at most one call to EC2."""

import random
from collections.abc import Mapping
from datetime import datetime

from nodetender.aws.ec2 import IDS_PER_CALL, Answer
from nodetender.core.coverage import Gap, gap_if_unlisted, gap_in_provider_id, should_be_covered
from nodetender.core.model.objects import Node
from nodetender.core.model.observed import NoInstance
from nodetender.locate.fleet import Fleet, LiveCluster

Uncovered = dict[str, Gap]  # by Node


class Coverage:
    """Of one cluster."""

    def __init__(self, fleet: Fleet, cluster: LiveCluster, now: datetime) -> None:
        self._fleet, self._config, self._now = fleet, cluster.config, now
        self._certain: Uncovered = {}
        self._doubtful: dict[str, tuple[str, Gap]] = {}  # by instance: uncovered, unless EC2 lists it

    def see(self, node: Node) -> None:
        gap = gap_in_provider_id(node) or gap_if_unlisted(node, self._fleet.aws.region)
        if not gap or (gap is Gap.OTHER_ACCOUNT and self._config.instances_live_here):
            return
        if not should_be_covered(node, self._fleet.settings.policy_for(self._config, node.labels), self._now):
            return
        if node.instance_id:
            self._doubtful[node.instance_id] = node.name, gap
        else:
            self._certain[node.name] = gap

    def sample(self) -> list[str]:
        """The instances to ask EC2 about. Others each time, so that a few strays show sooner or later."""
        share = max(1, IDS_PER_CALL // len(self._fleet.clusters))
        return random.sample(list(self._doubtful), min(share, len(self._doubtful)))

    def uncovered(self, answers: Mapping[str, Answer]) -> Uncovered:
        asked = [answers[id] for id in self._doubtful if id in answers]
        all_are_elsewhere = bool(asked) and all(answer is NoInstance.ABSENT for answer in asked)
        found = dict(self._certain)
        for id, (name, gap) in self._doubtful.items():
            is_presumed = id not in answers and (all_are_elsewhere or gap is Gap.OTHER_REGION)
            if is_presumed or answers.get(id) is NoInstance.ABSENT:
                found[name] = gap
        return found

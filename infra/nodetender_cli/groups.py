"""A cluster's Auto Scaling groups, and which of our hooks each has."""

import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from nodetender.aws.autoscaling import AutoScaling
from nodetender.aws.clients import Aws, calling
from nodetender.core.model.observed import CAPA_CLUSTER_TAG, clusters_named_by
from nodetender.settings import OUR_HOOK


@dataclass(frozen=True)
class Group:
    name: str
    tags: Mapping[str, str]
    instance_ids: frozenset[str]

    @cached_property
    def cluster_names(self) -> set[str]:
        return clusters_named_by(self.tags)

    @property
    def is_drained_by_eks(self) -> bool:
        return "eks:nodegroup-name" in self.tags

    def hooks(self, aws: Aws, names: Collection[str]) -> list[str]:
        return AutoScaling(aws).terminate_hooks(self.name, names)

    def how_to_add_hook(self) -> str:
        if any(key.startswith(CAPA_CLUSTER_TAG) for key in self.tags):
            # Its controller deletes every hook that the pool does not list.
            return (
                f"Add to spec.lifecycleHooks of AWSMachinePool {self.name}: {{name: {OUR_HOOK}, "
                f"lifecycleTransition: {_TERMINATING}, heartbeatTimeout: 5m, defaultResult: CONTINUE}}"
            )
        rest = f"--lifecycle-transition {_TERMINATING} --heartbeat-timeout 300 --default-result CONTINUE"
        return f"{self.command('put', OUR_HOOK)} {rest}"

    def command(self, verb: str, hook: str) -> str:
        which = shlex.join(["--auto-scaling-group-name", self.name, "--lifecycle-hook-name", hook])
        return f"aws autoscaling {verb}-lifecycle-hook {which}"


def list_groups(aws: Aws) -> list[Group]:
    with calling("list the Auto Scaling groups"):
        pages = aws.client("autoscaling").get_paginator("describe_auto_scaling_groups")
        return [
            Group(
                found["AutoScalingGroupName"],
                {tag["Key"]: tag.get("Value", "") for tag in found.get("Tags", ())},
                frozenset(one["InstanceId"] for one in found.get("Instances", ())),
            )
            for found in pages.paginate(PaginationConfig={"PageSize": 100}).search("AutoScalingGroups")
        ]


def groups_of(cluster: str, instance_ids: set[str], groups: list[Group]) -> list[Group]:
    """By its Nodes, or by tag for a group that is scaled to zero."""
    return [one for one in groups if cluster in one.cluster_names or one.instance_ids & instance_ids]


_TERMINATING = "autoscaling:EC2_INSTANCE_TERMINATING"

"""A cluster's Auto Scaling groups, and which of our hooks each has."""

import math
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from nodetender.aws.clients import Aws, calling
from nodetender.core.model.observed import CAPA_CLUSTER_TAG, clusters_named_by
from nodetender.core.rules import MOST_HEARTBEATS, longest_wait
from nodetender.settings import OUR_HOOK

_TERMINATING = "autoscaling:EC2_INSTANCE_TERMINATING"


@dataclass(frozen=True)
class LifecycleHook:
    name: str
    terminates: bool  # or else it is a launch hook
    longest_wait: timedelta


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

    def hooks(self, aws: Aws) -> list[LifecycleHook]:
        with calling(f"list the hooks of {self.name}"):
            found = aws.client("autoscaling").describe_lifecycle_hooks(AutoScalingGroupName=self.name)
        return [
            LifecycleHook(
                hook["LifecycleHookName"],
                hook["LifecycleTransition"] == _TERMINATING,
                longest_wait(timedelta(seconds=hook.get("HeartbeatTimeout", 3600))),
            )
            for hook in found["LifecycleHooks"]
        ]

    def how_to_put_hook(self, must_last: timedelta, name: str = OUR_HOOK) -> str:
        seconds = max(300, math.ceil(must_last.total_seconds() / MOST_HEARTBEATS))
        if any(key.startswith(CAPA_CLUSTER_TAG) for key in self.tags):
            # Its controller deletes every hook that the pool does not list.
            return (
                f"Put in spec.lifecycleHooks of AWSMachinePool {self.name}: {{name: {name}, "
                f"lifecycleTransition: {_TERMINATING}, heartbeatTimeout: {seconds}s, "
                "defaultResult: CONTINUE}"
            )
        rest = (
            f"--lifecycle-transition {_TERMINATING} --heartbeat-timeout {seconds} --default-result CONTINUE"
        )
        return f"{self.command('put', name)} {rest}"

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

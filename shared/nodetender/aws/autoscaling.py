"""Auto Scaling's terminate hooks."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from nodetender.aws.clients import Aws, calling
from nodetender.core.model.notices import Hook
from nodetender.errors import Failure


@dataclass(frozen=True)
class Member:
    group: str
    state: str


class AutoScaling:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws

    def heartbeat(self, instance_id: str, hook: Hook) -> bool:
        """Whether the hook still waits."""
        return self._answer("record_lifecycle_action_heartbeat", instance_id, hook)

    def complete(self, instance_id: str, hook: Hook) -> None:
        # ABANDON would skip other people's hooks, and can keep the instance.
        self._answer("complete_lifecycle_action", instance_id, hook, LifecycleActionResult="CONTINUE")

    def members(self) -> dict[str, Member]:
        """Every instance of every group. Listed by group, since a page of instances holds only 50."""
        client = self._aws.client("autoscaling")
        members: dict[str, Member] = {}
        with calling("list Auto Scaling groups"):
            pages = client.get_paginator("describe_auto_scaling_groups").paginate(
                PaginationConfig={"PageSize": 100}
            )
            for group in pages.search("AutoScalingGroups"):
                name, instances = group["AutoScalingGroupName"], list(group.get("Instances", ()))
                if group.get("WarmPoolConfiguration"):
                    warm = client.get_paginator("describe_warm_pool").paginate(AutoScalingGroupName=name)
                    instances += filter(None, warm.search("Instances"))
                members |= {one["InstanceId"]: Member(name, one["LifecycleState"]) for one in instances}
        return members

    def terminate_hooks(self, group: str, names: Collection[str]) -> list[str]:
        with calling(f"list the hooks of {group}"):
            hooks = self._aws.client("autoscaling").describe_lifecycle_hooks(AutoScalingGroupName=group)
        return [
            hook["LifecycleHookName"]
            for hook in hooks["LifecycleHooks"]
            if hook["LifecycleHookName"] in names
            and hook["LifecycleTransition"] == "autoscaling:EC2_INSTANCE_TERMINATING"
        ]

    def heartbeat_timeouts(self, group: str) -> dict[str, timedelta]:
        """By hook."""
        with calling(f"list the hooks of {group}"):
            hooks = self._aws.client("autoscaling").describe_lifecycle_hooks(AutoScalingGroupName=group)
        return {
            one["LifecycleHookName"]: timedelta(seconds=one["HeartbeatTimeout"])
            for one in hooks["LifecycleHooks"]
        }

    def _answer(self, operation: str, instance_id: str, hook: Hook, **more: Any) -> bool:
        which = {"LifecycleActionToken": hook.token} if hook.token else {"InstanceId": instance_id}
        try:
            with calling(f"answer hook {hook.name} of {hook.group}"):
                call = getattr(self._aws.client("autoscaling"), operation)
                call(AutoScalingGroupName=hook.group, LifecycleHookName=hook.name, **which, **more)
        except Failure as failure:
            # Only the text tells this from the other ValidationErrors.
            if "no active lifecycle action found" in str(failure).lower():
                return False
            raise
        return True

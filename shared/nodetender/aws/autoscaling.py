"""Auto Scaling's groups and their hooks."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from nodetender.aws.clients import Aws, calling
from nodetender.core.model.groups import Group, Member
from nodetender.core.model.notices import Hook
from nodetender.errors import Failure


class AutoScaling:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws

    def heartbeat(self, instance_id: str, hook: Hook) -> bool:
        """Whether the hook still waits."""
        return self._answer("record_lifecycle_action_heartbeat", instance_id, hook)

    def complete(self, instance_id: str, hook: Hook) -> bool:
        """Whether the hook was still waiting."""
        # ABANDON would skip other people's hooks, and can keep the instance.
        return self._answer("complete_lifecycle_action", instance_id, hook, LifecycleActionResult="CONTINUE")

    def replace(self, instance_id: str) -> None:
        """The desired capacity stays, so a second call launches no second instance."""
        try:
            with calling(f"have Auto Scaling replace {instance_id}"):
                self._aws.client("autoscaling").terminate_instance_in_auto_scaling_group(
                    InstanceId=instance_id, ShouldDecrementDesiredCapacity=False
                )
        except Failure as failure:
            if "no managed instance found" not in str(failure).lower():  # or else it has left its group
                raise

    def group(self, name: str) -> Group | None:
        """Without its warm pool."""
        with calling(f"describe the group {name}"):
            found = self._aws.client("autoscaling").describe_auto_scaling_groups(AutoScalingGroupNames=[name])
        return next((_group(one, []) for one in found["AutoScalingGroups"]), None)

    def groups(self) -> Iterator[Group]:
        """With every instance. They are listed by group, since a page of instances holds only 50."""
        client = self._aws.client("autoscaling")
        with calling("list Auto Scaling groups"):
            pages = client.get_paginator("describe_auto_scaling_groups").paginate(
                PaginationConfig={"PageSize": 100}
            )
            for group in pages.search("AutoScalingGroups"):
                warm = []
                if group.get("WarmPoolConfiguration"):
                    pool = client.get_paginator("describe_warm_pool")
                    listed = pool.paginate(AutoScalingGroupName=group["AutoScalingGroupName"])
                    warm = list(filter(None, listed.search("Instances")))
                yield _group(group, warm)

    def hook_names(self, group: str) -> dict[str, bool]:
        """Each with whether it is a launch hook."""
        return {
            name: one["LifecycleTransition"].endswith("LAUNCHING") for name, one in self._hooks(group).items()
        }

    def heartbeat_timeouts(self, group: str) -> dict[str, timedelta]:
        """By hook."""
        return {name: timedelta(seconds=one["HeartbeatTimeout"]) for name, one in self._hooks(group).items()}

    def _hooks(self, group: str) -> dict[str, dict[str, Any]]:
        with calling(f"list the hooks of {group}"):
            hooks = self._aws.client("autoscaling").describe_lifecycle_hooks(AutoScalingGroupName=group)
        return {one["LifecycleHookName"]: one for one in hooks["LifecycleHooks"]}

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


def _group(found: dict[str, Any], warm: list[dict[str, Any]]) -> Group:
    members = {
        one["InstanceId"]: Member(one["LifecycleState"], int(one.get("WeightedCapacity") or 1))
        for one in (*found.get("Instances", ()), *warm)
    }
    tags = {tag["Key"]: tag.get("Value", "") for tag in found.get("Tags", ())}
    return Group(found["AutoScalingGroupName"], found["DesiredCapacity"], members, tags)

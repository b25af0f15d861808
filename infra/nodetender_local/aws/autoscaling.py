"""Auto Scaling's lifecycle hooks, its replacements, and the reuse of instances through a warm pool."""

import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

from moto.autoscaling import models
from moto.autoscaling.exceptions import ValidationError
from moto.autoscaling.models import InstanceState as Member
from moto.autoscaling.responses import AutoScalingResponse
from moto.core.responses import ActionResult, EmptyResult
from moto.ec2.exceptions import InvalidInstanceIdError
from moto.events.models import events_backends

from nodetender_local import events
from nodetender_local.aws import bus, ec2

_MAX_IDS = 50


@dataclass
class LifecycleAction:
    member: Member
    hook: models.LifecycleHook
    token: str = field(default_factory=lambda: str(uuid.uuid4()))
    started: float = field(default_factory=time.monotonic)
    last_heartbeat: float = field(default_factory=time.monotonic)
    heartbeats: int = 0
    result: str | None = None  # CONTINUE or ABANDON, once it is over
    timed_out: bool = False

    @property
    def expires(self) -> float:
        timeout = self.hook.heartbeat_timeout
        return min(self.last_heartbeat + timeout, self.started + min(100 * timeout, 48 * 3600))


class Group(models.FakeAutoScalingGroup):
    autoscaling_backend: "Backend"

    def set_desired_capacity(self, new_capacity: int | None) -> None:
        wanted = (self.min_size if new_capacity is None else new_capacity) or 0
        shortfall = wanted - len(self.active_instances())
        unprotected = [one for one in self.active_instances() if not one.protected_from_scale_in]
        for member in unprotected[: max(0, -shortfall)]:
            self.autoscaling_backend.retire(member, scale_in=True)
        warm = [one for one in self.instance_states if one.lifecycle_state == self.warm_state]
        for member in warm[: max(0, shortfall)]:
            self.autoscaling_backend.put_in_service(member)
        self.desired_capacity = wanted
        if wanted >= len(self.active_instances()):  # moto is left to launch, never to terminate
            super().set_desired_capacity(wanted)

    def active_instances(self) -> list[Member]:
        """Those that count towards the desired capacity."""
        return [one for one in self.instance_states if one.lifecycle_state in ("InService", "Pending:Wait")]

    def replace_autoscaling_group_instances(self, count_needed: int, propagated_tags: dict[str, str]) -> None:
        if "Launch" not in self._suspended_processes:
            for _ in range(count_needed):
                self.autoscaling_backend.launch(self)

    @property
    def instances(self) -> list[Member]:
        """As DescribeAutoScalingGroups lists them: without the warm pool's."""
        return [one for one in self.instance_states if not one.lifecycle_state.startswith("Warmed")]

    @property
    def warm_state(self) -> str | None:
        """What becomes of an instance on scale-in, if the warm pool takes it back."""
        pool = self.warm_pool
        reuses = pool and (pool.instance_reuse_policy or {}).get("ReuseOnScaleIn")
        return f"Warmed:{pool.pool_state}" if pool and reuses else None


class Backend(models.AutoScalingBackend):
    ec2_backend: ec2.Backend

    def __init__(self, region_name: str, account_id: str) -> None:
        super().__init__(region_name, account_id)
        self.actions: list[LifecycleAction] = []  # every one that was ever started
        self._origins: dict[str, str] = {}  # by instance id, where its latest move began

    def actions_of(self, instance_id: str) -> list[LifecycleAction]:
        return [action for action in self.actions if action.member.instance_id == instance_id]

    def create_auto_scaling_group(self, *args: Any, **options: Any) -> models.FakeAutoScalingGroup:
        group = super().create_auto_scaling_group(*args, **options)
        # moto offers no other way to choose the class.
        group.__class__ = Group  # type: ignore[type-abstract]
        return group

    def terminate_instance(self, instance_id: str, should_decrement: bool) -> Any:
        members = self.describe_auto_scaling_instances([instance_id])
        if not members:
            raise ValidationError(
                f"Instance Id not found - No managed instance found for instance ID: {instance_id}"
            )
        [member] = members
        group, size = member.auto_scaling_group, member.auto_scaling_group.desired_capacity
        if member.lifecycle_state.startswith("Warmed"):
            raise ValidationError("This operation cannot be called on instances in a warm pool.")
        if member in group.active_instances():
            if should_decrement and size <= group.min_size:
                raise ValidationError(
                    "Terminating instance without replacement will violate group's min size."
                )
            self.retire(member, scale_in=should_decrement)
            group.set_desired_capacity(size - should_decrement)
        return models.TerminateInstanceActivity(member.instance, size)

    def resume_processes(self, group_name: str, scaling_processes: list[str]) -> None:
        super().resume_processes(group_name, scaling_processes)
        group = self.autoscaling_groups[group_name]
        group.set_desired_capacity(group.desired_capacity)

    def launch(self, group: models.FakeAutoScalingGroup, *, to_warm_pool: bool = False) -> str:
        """Gives the new instance's id. Nothing fills a warm pool by itself."""
        tags = group.get_propagated_tags() | {models.ASG_NAME_TAG: group.name}
        made = self.ec2_backend.launch(tags=tags, zone=group.availability_zones[0])
        state = "Warmed:Pending:Wait" if to_warm_pool else "Pending:Wait"
        protected = group.new_instances_protected_from_scale_in
        member = Member(self.ec2_backend.get_instance(made.id), state, "Healthy", protected, group)
        group.instance_states.append(member)
        destination = "WarmPool" if to_warm_pool else "AutoScalingGroup"
        self._start_hooks(member, events.LAUNCHING, origin="EC2", destination=destination)
        return made.id

    def retire(self, member: Member, *, scale_in: bool) -> None:
        reused = scale_in and member.auto_scaling_group.warm_state
        for launching in self.actions_of(member.instance_id):
            launching.result = launching.result or "ABANDON"
        member.lifecycle_state = "Warmed:Pending:Wait" if reused else "Terminating:Wait"
        self._start_hooks(member, events.TERMINATING, destination="WarmPool" if reused else "EC2")

    def put_in_service(self, member: Member) -> None:
        self.ec2_backend.start_instances([member.instance_id])
        member.lifecycle_state = "Pending:Wait"
        self._start_hooks(member, events.LAUNCHING, origin="WarmPool", destination="AutoScalingGroup")

    def _start_hooks(self, member: Member, transition: str, **route: str) -> None:
        self._origins[member.instance_id] = route.get("origin", "AutoScalingGroup")
        build = events.launch_hook if transition == events.LAUNCHING else events.terminate_hook
        for hook in self.describe_lifecycle_hooks(member.auto_scaling_group_name):
            if hook.lifecycle_transition == transition:
                self.actions.append(action := LifecycleAction(member, hook))
                self._announce(build, member, hook=hook.name, token=action.token, **route)
        self._proceed(member)

    def find_action(
        self, group: str, hook: str, token: str | None, instance_id: str | None
    ) -> LifecycleAction:
        if not token and not instance_id:
            raise ValidationError("Either the LifecycleActionToken or the InstanceId must be given")
        self.expire_actions()
        for action in self.actions:
            if (
                not action.result
                and (action.hook.auto_scaling_group_name, action.hook.name) == (group, hook)
                and token in (None, action.token)
                and instance_id in (None, action.member.instance_id)
            ):
                return action
        named = f"token {token}" if token else f"instance ID {instance_id}"
        raise ValidationError(f"No active Lifecycle Action found with {named}")

    def complete(self, action: LifecycleAction, result: str) -> None:
        action.result = result
        if result == "ABANDON":  # it skips the other hooks, and the warm pool
            action.member.lifecycle_state = "Terminating:Wait"
            for other in self.actions_of(action.member.instance_id):
                other.result = other.result or result
        self._proceed(action.member)

    def expire_actions(self) -> None:
        for action in self.actions:
            if not action.result and action.expires < time.monotonic():
                action.timed_out = True
                self.complete(action, action.hook.default_result)

    def _proceed(self, member: Member) -> None:
        group = member.auto_scaling_group
        waiting = not all(action.result for action in self.actions_of(member.instance_id))
        if waiting or member not in group.instance_states:  # EC2 may have taken it meanwhile
            return
        if member.lifecycle_state == "Pending:Wait":
            member.lifecycle_state = "InService"
            self._announce(events.launch_successful, member, origin=self._origins[member.instance_id])
        elif member.lifecycle_state.startswith("Warmed") and group.warm_pool:
            member.lifecycle_state = f"Warmed:{group.warm_pool.pool_state}"
            if member.lifecycle_state != "Warmed:Running":
                self.ec2_backend.stop_instances([member.instance_id])
        else:
            group.instance_states.remove(member)
            with suppress(InvalidInstanceIdError):
                self.ec2_backend.set_state(member.instance_id, "terminated")

    def _announce(self, build: Callable[..., events.Event], member: Member, **details: str) -> None:
        event = build(member.instance_id, member.auto_scaling_group_name, region=self.region_name, **details)
        cast(bus.Backend, events_backends[self.account_id][self.region_name]).put(event)


class Responses(AutoScalingResponse):
    autoscaling_backend: Backend

    def create_auto_scaling_group(self) -> ActionResult:
        created = super().create_auto_scaling_group()
        for hook in self._get_param("LifecycleHookSpecificationList", []):
            self.autoscaling_backend.create_lifecycle_hook(
                hook["LifecycleHookName"],
                self._get_param("AutoScalingGroupName"),
                hook["LifecycleTransition"],
                hook.get("HeartbeatTimeout"),
                hook.get("DefaultResult"),
            )
        return created

    def describe_auto_scaling_instances(self) -> ActionResult:
        if len(self._get_param("InstanceIds", [])) > _MAX_IDS:
            raise ValidationError(
                f"The number of instance ids that may be passed in is limited to {_MAX_IDS}"
            )
        return super().describe_auto_scaling_instances()

    def describe_warm_pool(self) -> ActionResult:
        group = self.autoscaling_backend.autoscaling_groups[self._get_param("AutoScalingGroupName")]
        warm = [one for one in group.instance_states if one.lifecycle_state.startswith("Warmed")]
        return ActionResult({"WarmPoolConfiguration": group.warm_pool, "Instances": warm})

    def complete_lifecycle_action(self) -> ActionResult:
        result = self._get_param("LifecycleActionResult")
        if result not in ("CONTINUE", "ABANDON"):
            raise ValidationError("LifecycleActionResult must be CONTINUE or ABANDON")
        self.autoscaling_backend.complete(self._action(), result)
        return EmptyResult()

    def record_lifecycle_action_heartbeat(self) -> ActionResult:
        action = self._action()
        action.last_heartbeat = time.monotonic()
        action.heartbeats += 1
        return EmptyResult()

    def group_name(self) -> str | None:
        """The group that IAM judges the call by, also where the call names only an instance."""
        members = self.autoscaling_backend.describe_auto_scaling_instances([self._get_param("InstanceId")])
        named: str | None = self._get_param("AutoScalingGroupName")
        return named or next((member.auto_scaling_group_name for member in members), None)

    def _action(self) -> LifecycleAction:
        keys = ("AutoScalingGroupName", "LifecycleHookName", "LifecycleActionToken", "InstanceId")
        return self.autoscaling_backend.find_action(*map(self._get_param, keys))

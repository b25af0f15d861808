"""What EC2 and Auto Scaling say of the whole account, in a few calls whatever the number of instances."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

from nodetender.aws.autoscaling import AutoScaling
from nodetender.core.model.groups import Group
from nodetender.core.model.kinds import Kind
from nodetender.core.model.notices import Hook, Notice
from nodetender.settings import Settings

# The states in which a hook holds an instance. On its way into a warm pool, either kind may.
_TO_WARM_POOL = "Warmed:Pending:Wait"
_TERMINATING = ("Terminating:Wait", "ReplacingRootVolume:Wait", "Warmed:Terminating:Wait", _TO_WARM_POOL)
_LAUNCHING = ("Pending:Wait", _TO_WARM_POOL)


@dataclass
class Groups:
    by_name: dict[str, Group] = field(default_factory=dict)
    by_member: dict[str, Group] = field(default_factory=dict)
    # Our hooks that may be holding an instance, by its id.
    hooks: dict[str, tuple[Hook, ...]] = field(default_factory=dict)
    launch_hooks: dict[str, tuple[Hook, ...]] = field(default_factory=dict)

    def is_in_service(self, instance_id: str) -> bool:
        """A detached instance is as much back in service as one that its group says so of."""
        group = self.by_member.get(instance_id)
        return not group or group.is_in_service(instance_id)


@dataclass
class Signals:
    """Each is by instance id. None stands for a service that did not answer."""

    scheduled: Mapping[str, tuple[Notice, ...]] = field(default_factory=dict)
    failed_checks: Mapping[str, Notice] | None = None
    ending_blocks: Mapping[str, Notice] = field(default_factory=dict)
    groups: Groups | None = None

    @property
    def hooked_ids(self) -> set[str]:
        return {*self.groups.hooks, *self.groups.launch_hooks} if self.groups else set()

    @property
    def instance_ids(self) -> set[str]:
        return {*self.scheduled, *(self.failed_checks or ()), *self.ending_blocks, *self.hooked_ids}

    def checks_of(self, instance_id: str) -> tuple[Notice, ...] | None:
        if self.failed_checks is None:
            return None
        return (self.failed_checks[instance_id],) if instance_id in self.failed_checks else ()

    def notices_of(self, instance_id: str, now: datetime) -> tuple[Notice, ...]:
        """Those that stand in for an event which may have been lost."""
        hooks = self.groups.launch_hooks.get(instance_id, ()) if self.groups else ()
        launches = (Notice(kind=Kind.LAUNCH, time=now, launch_hook=hook) for hook in hooks)
        return (*launches, *filter(None, [self.ending_blocks.get(instance_id)]))


def read_groups(autoscaling: AutoScaling, settings: Settings) -> Groups:
    hooks_of = cache(autoscaling.hook_names)
    found = Groups()

    def ours(group: str, state: str, names: Collection[str], *, launching: bool) -> tuple[Hook, ...]:
        if state not in (_LAUNCHING if launching else _TERMINATING):
            return ()
        listed = (name for name, launches in hooks_of(group).items() if launches is launching)
        return tuple(
            Hook(group=group, name=name, to_warm_pool=state == _TO_WARM_POOL)
            for name in listed
            if name in names
        )

    for group in autoscaling.groups():
        found.by_name[group.name] = group
        for id, member in group.members.items():
            found.by_member[id] = group
            if hooks := ours(group.name, member.state, settings.hook_names, launching=False):
                found.hooks[id] = hooks
            if hooks := ours(group.name, member.state, settings.launch_hook_names, launching=True):
                found.launch_hooks[id] = hooks
    return found

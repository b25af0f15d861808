"""Checks of the Auto Scaling groups' hooks."""

from collections.abc import Callable, Sequence
from datetime import timedelta

from nodetender.core.model.objects import Node
from nodetender.locate.fleet import LiveCluster
from nodetender_cli.doctor.finding import Check, Verdict, ok, warn
from nodetender_cli.groups import Group, groups_of
from nodetender_cli.session import CliSession
from nodetender_cli.times import span


def hooks(
    session: CliSession, cluster: LiveCluster, nodes: Sequence[Node], all_groups: Callable[[], list[Group]]
) -> Check:
    by_instance = {node.instance_id: node for node in nodes if node.instance_id}
    groups = groups_of(cluster.name, set(by_instance), all_groups())
    ours = [group for group in groups if not group.is_drained_by_eks]
    problems: list[Verdict] = []
    for group in ours:
        labels = [by_instance[id].labels for id in group.instance_ids if id in by_instance] or [{}]
        timeout = max(session.settings.policy_for(cluster.config, one).hook_timeout for one in labels)
        problems += _problems(session, group, timeout)
    yield from problems
    if not problems:
        yield ok(f"on every Auto Scaling group ({len(ours)})" if ours else "no Auto Scaling group needs one")


def _problems(session: CliSession, group: Group, timeout: timedelta) -> Check:
    answered = [
        hook
        for hook in group.hooks(session.aws)
        if hook.terminates and hook.name in session.settings.hook_names
    ]
    if not answered:
        yield warn(
            f"{group.name} lacks our hook, so a scale-in is not drained first", group.how_to_put_hook(timeout)
        )
    for hook in answered:
        if hook.longest_wait < timeout:
            yield warn(
                f"AWS ends the hook {hook.name} of {group.name} after {span(hook.longest_wait)}, before "
                f"hook_timeout ({span(timeout)})",
                group.how_to_put_hook(timeout, hook.name),
            )

"""Checks of the Auto Scaling groups: their hooks, and the tag that `replace_drained` needs."""

import shlex
from collections.abc import Callable, Sequence

from nodetender.core.model.groups import REPLACE_TAG
from nodetender.core.model.objects import Node
from nodetender.core.model.policy import Mode, Policy
from nodetender.locate.fleet import LiveCluster
from nodetender.settings.model import OUR_LAUNCH_HOOK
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
        policies = [session.settings.policy_for(cluster.config, one) for one in labels]
        problems += _problems(session, group, policies)
    yield from problems
    if not problems:
        yield ok(f"on every Auto Scaling group ({len(ours)})" if ours else "no Auto Scaling group needs one")


def _problems(session: CliSession, group: Group, policies: Sequence[Policy]) -> Check:
    found, timeout = group.hooks(session.aws), max(policy.hook_timeout for policy in policies)
    if any(hook.name == OUR_LAUNCH_HOOK for hook in found) and any(
        one.mode is Mode.DRY_RUN for one in policies
    ):
        yield warn(
            f"a dry run does not answer {OUR_LAUNCH_HOOK} on {group.name}, so new instances time out",
            f"Until the mode is act: {group.command('delete', OUR_LAUNCH_HOOK)}",
        )
    if any(policy.replace_drained for policy in policies) and group.tags.get(REPLACE_TAG) != "true":
        tag = f"ResourceId={group.name},ResourceType=auto-scaling-group,Key={REPLACE_TAG},Value=true"
        yield warn(
            f"replace_drained is on, but {group.name} lacks the tag that allows it",
            f"aws autoscaling create-or-update-tags --tags {shlex.quote(f'{tag},PropagateAtLaunch=false')}",
        )
    answered = [hook for hook in found if hook.terminates and hook.name in session.settings.hook_names]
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

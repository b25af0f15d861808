"""Settings that are each valid, but cannot all take effect.

Only `nodetender validate` refuses these, because a file that an earlier release took must keep opening.
"""

from collections.abc import Iterator

from nodetender.core.model.policy import Policy, Response
from nodetender.settings.faults import Fault
from nodetender.settings.model import Cluster, Settings


def contradictions(settings: Settings) -> Iterator[Fault]:
    yield from _in_policy("policy", settings.policy, settings.policy)
    for number, cluster in enumerate(settings.clusters):
        key, policy = f"clusters[{number}]", settings.policy_for(cluster)
        yield from _in_policy(f"{key}.policy", cluster.policy, policy)
        for at, override in enumerate(cluster.overrides):
            laid_over = policy.under(override.policy)
            yield from _in_policy(f"{key}.overrides[{at}].policy", override.policy, laid_over)
        yield from _unreachable_overrides(key, cluster)
    yield from _in_place(settings)


def _in_policy(key: str, layer: Policy, policy: Policy) -> Iterator[Fault]:
    """`policy` is what results from `layer`. A clash is told at the layer that spells out a side of it."""
    spelled = layer.model_fields_set
    if spelled & {"load_balancer_wait", "hook_timeout"} and policy.load_balancer_wait > policy.hook_timeout:
        wait, timeout = policy.load_balancer_wait.total_seconds(), policy.hook_timeout.total_seconds()
        yield Fault(
            key, f"load_balancer_wait ({wait:g}s) is longer than hook_timeout ({timeout:g}s), which ends it"
        )
    acts = policy.rebalance is not Response.NOTIFY
    if spelled & {"rebalance", "rebalance_hold"} and acts and not policy.rebalance_hold:
        yield Fault(key, f"rebalance is {policy.rebalance}, but a rebalance_hold of 0 undoes that at once")


def _unreachable_overrides(key: str, cluster: Cluster) -> Iterator[Fault]:
    for at, override in enumerate(cluster.overrides):
        wider = [number for number, one in enumerate(cluster.overrides[:at]) if one.matches(override.match)]
        if wider:
            yield Fault(
                f"{key}.overrides[{at}]",
                f"never applies, because overrides[{wider[0]}] matches the same Nodes first. Swap them",
            )


def _in_place(settings: Settings) -> Iterator[Fault]:
    """AWS takes these only from the stack's own Region or account."""
    regional = {"encryption_key": settings.encryption_key, "alarm_topic_arn": settings.alarm_topic_arn}
    for key, arn in regional.items():
        if arn and settings.region and (region := arn.split(":")[3]) != settings.region:
            yield Fault(key, f"is in {region}, but must be in the stack's region, {settings.region}")
    match (settings.permissions_boundary or "").split(":"):
        case [_, _, _, _, account, _] if settings.account and account not in ("aws", settings.account):
            cause = f"is in account {account}, but must be in the stack's, {settings.account}"
            yield Fault("permissions_boundary", cause)

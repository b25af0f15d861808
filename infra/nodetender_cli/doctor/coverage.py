"""Proves that an event could be matched to each Node: it names an instance, and EC2 lists that here."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from nodetender.aws.ec2 import Ec2
from nodetender.core.coverage import Gap, gap_if_unlisted, gap_in_provider_id, region_of, should_be_covered
from nodetender.core.model.objects import AWSMachine, Node
from nodetender.core.model.observed import Instance
from nodetender.errors import Failure
from nodetender.locate.fleet import LiveCluster
from nodetender_cli import terminal
from nodetender_cli.doctor.finding import Check, fail, ok, warn
from nodetender_cli.session import CliSession

_FLAG = "provider-id=aws:///ZONE/INSTANCE_ID"
_SET_THE_FLAG = f"Start the kubelet with --{_FLAG} (k3s and RKE2: --kubelet-arg={_FLAG})."
_LEAVE_ALONE = "To leave one alone on purpose: kubectl annotate node NODE nodetender.io/ignore=true"


def coverage(session: CliSession, cluster: LiveCluster, nodes: Sequence[Node]) -> Check:
    now, settings = datetime.now(UTC), session.settings
    wanted = [
        node
        for node in nodes
        if should_be_covered(node, settings.policy_for(cluster.config, node.labels), now)
    ]
    listed = _listed(session, (node.instance_id for node in wanted))
    gaps: dict[Gap, list[Node]] = defaultdict(list)
    for node in wanted:
        is_listed = node.instance_id in listed
        if (
            gap := None
            if is_listed
            else gap_in_provider_id(node) or gap_if_unlisted(node, session.aws.region)
        ):
            gaps[gap].append(node)

    covered = sum(node.instance_id in listed for node in wanted)
    uncovered = sum(map(len, gaps.values()))
    asides = (
        (len(nodes) - len(wanted), "left alone on purpose or still joining"),
        (len(wanted) - covered - uncovered, "not Ready and unknown to EC2"),
    )
    tally = f"{covered} of {covered + uncovered} Nodes"
    aside = "".join(f"; {count} more {words}" for count, words in asides if count)
    if not gaps:
        yield ok(tally + aside)
        return
    causes = "; ".join(f"{len(some)} with {gap} ({_examples(some)})" for gap, some in gaps.items())
    fixes = [fix for gap, some in gaps.items() for fix in _fixes(gap, some)]
    # A Cluster API management cluster may run anywhere, and be listed only for its machines.
    machines = (one.instance_id for one in cluster.api.all(AWSMachine, AWSMachine))
    verdict = warn if covered or _listed(session, machines) else fail
    yield verdict(f"{tally}: {causes}{aside}", *dict.fromkeys([*fixes, _LEAVE_ALONE]))


def _listed(session: CliSession, instance_ids: Iterable[str | None]) -> set[str]:
    answers = Ec2(session.aws).look_up(set(filter(None, instance_ids)))
    for answer in answers.values():
        if isinstance(answer, Failure):
            raise answer
    return {id for id, answer in answers.items() if isinstance(answer, Instance)}


def _examples(nodes: Sequence[Node]) -> str:
    named = [f"{node.name} has {node.provider_id}" if node.provider_id else node.name for node in nodes]
    return terminal.some(named, most=2)


def _fixes(gap: Gap, nodes: Sequence[Node]) -> list[str]:
    if gap is Gap.NO_PROVIDER_ID:
        patch = '\'{"spec":{"providerID":"aws:///ZONE/INSTANCE_ID"}}\''
        return [_SET_THE_FLAG, f"For a Node that has joined: kubectl patch node {nodes[0].name} -p {patch}"]
    if gap is Gap.FOREIGN_PROVIDER_ID:
        return [_SET_THE_FLAG, "A provider ID cannot be changed, so replace these Nodes afterwards."]
    regions = sorted({region for node in nodes if (region := region_of(node))})
    where = " and ".join(regions) if gap is Gap.OTHER_REGION else "their account"
    return [
        f"Deploy a stack in {where}. Events stay where the instance is: `region` and `role_arn` reach only "
        "the API server."
    ]

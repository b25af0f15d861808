"""What the sweep would do now, by its own comparison, and how a Node's drain will go on."""

from dataclasses import dataclass
from datetime import UTC, datetime

from nodetender.core.model.observed import Observed
from nodetender.locate.locator import Located
from nodetender.sweep.compare import survey
from nodetender.sweep.select import Finding
from nodetender_cli import terminal
from nodetender_cli.plan.locate import locate
from nodetender_cli.plan.words import in_short
from nodetender_cli.session import CliSession
from nodetender_cli.times import roughly
from nodetender_cli.under_way import UnderWay, under_way

SURVEY_SECONDS = 300  # an operator's link can be far slower than the function's


@dataclass(frozen=True)
class Due:
    cluster: str | None
    node: str | None
    instance: str
    why: str
    evidence: str
    actions: list[str]
    first_pass: str  # those, in few words
    dry_run: bool


def show(session: CliSession, name: str | None, *, as_json: bool) -> bool:
    only, located = locate(session, name) if name else (None, None)
    ongoing = _under_way(session, located) if located else None
    with terminal.progress(f"Comparing {', '.join(session.fleet.clusters)} with EC2"):
        found = survey(session.fleet, datetime.now(UTC), SURVEY_SECONDS)
    due = [_due(finding) for finding in found.findings if only in (None, finding.request.instance_id)]
    notes = [
        *(f"{cluster}: is paused, so only an undo is due" for cluster in found.paused),
        *(f"{one.cluster}: {one.node or one.instance} is in a dry run" for one in due if one.dry_run),
        *(f"Held back {count}: {why}" for why, count in found.held_back),
        *(
            f"{cluster}: the mark of {node} is damaged or from a newer release"
            for cluster, node in found.damaged
        ),
        *(f"{cluster}: {node} is not Ready and has no provider ID" for cluster, node in found.nameless),
    ]
    for failure in found.failures.values():
        terminal.complain(failure)

    complete = not (found.failures or found.held_back)
    if as_json:
        terminal.as_json(
            {"instances": len(found.instance_ids), "due": due, "under_way": ongoing, "notes": notes}
        )
        return complete
    if ongoing:
        _show_under_way(ongoing)
    if due:
        rows = ((one.cluster or "", one.node or "", one.instance, one.why, one.first_pass) for one in due)
        terminal.table(rows, ["CLUSTER", "NODE", "INSTANCE", "WHY", "FIRST PASS"])
    elif complete and name and not ongoing:
        terminal.say(f"Nothing is due for {name}.")
    elif complete and not name:
        terminal.say(
            f"The sweep has nothing to add for any instance ({len(found.instance_ids)} seen). "
            "`nodetender status` shows what is under way."
        )
    for note in notes:
        terminal.say(terminal.text(note, "yellow"))
    return complete


def _under_way(session: CliSession, located: Located) -> UnderWay | None:
    cluster, node = located.cluster, located.node
    if not (node and node.mark):
        return None
    observed = Observed(
        node=node, claims=located.claims, lease=cluster.lease(), node_count=cluster.api.node_count()
    )
    policy = session.settings.policy_for_observed(cluster.config, observed)
    return under_way(cluster, node.mark, observed, policy, datetime.now(UTC))


def _show_under_way(one: UnderWay) -> None:
    now = datetime.now(UTC)
    left = f"; {roughly(one.deadline - now)} left" if one.deadline else ""
    terminal.say(terminal.text(f"{one.node} is {one.phase}: {one.why}{left}", "bold"))
    if one.pods:
        terminal.table(((pod.pod, pod.in_words(now)) for pod in one.pods), ["POD", "FATE"], indent=2)


def _due(finding: Finding) -> Due:
    request, plan = finding.request, finding.decision
    actions = list(map(str, plan.writes))
    return Due(
        request.cluster,
        request.node,
        request.instance_id,
        plan.why,
        plan.evidence,
        actions,
        "; ".join(in_short(plan.writes, {})) or "mark",
        finding.dry_run,
    )

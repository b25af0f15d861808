"""What the sweep would do now, by the sweep's own survey."""

from dataclasses import dataclass
from datetime import UTC, datetime

from nodetender.sweep.compare import survey
from nodetender.sweep.select import Finding
from nodetender_cli import terminal
from nodetender_cli.plan.locate import locate
from nodetender_cli.plan.words import in_short
from nodetender_cli.session import CliSession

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
    only = locate(session, name)[0] if name else None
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
        terminal.as_json({"instances": len(found.instance_ids), "due": due, "notes": notes})
        return complete
    if due:
        rows = ((one.cluster or "", one.node or "", one.instance, one.why, one.first_pass) for one in due)
        terminal.table(rows, ["CLUSTER", "NODE", "INSTANCE", "WHY", "FIRST PASS"])
    elif complete:
        terminal.say(f"Nothing is due for {name or f'any instance ({len(found.instance_ids)} seen)'}.")
    for note in notes:
        terminal.say(terminal.text(note, "yellow"))
    return complete


def _due(finding: Finding) -> Due:
    look, plan = finding.request, finding.decision
    actions = list(map(str, plan.writes))
    return Due(
        look.cluster,
        look.node,
        look.instance_id,
        plan.why,
        plan.evidence,
        actions,
        "; ".join(in_short(plan.writes, {})) or "mark",
        finding.dry_run,
    )

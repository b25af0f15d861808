"""`nodetender audit`: which workloads a Spot reclaim would hurt, and what would cure each. It only reads."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby

from nodetender.errors import Failure
from nodetender.locate.fleet import LiveCluster
from nodetender_cli import terminal
from nodetender_cli.audit.findings import Finding, findings
from nodetender_cli.audit.read import read_cluster
from nodetender_cli.audit.reclaim import reclaim_each
from nodetender_cli.session import CliSession


@dataclass(frozen=True)
class Audit:
    nodes: int  # that were supposed to be reclaimed
    left_alone: int
    uncovered: list[str]
    findings: list[Finding]


def run(arguments: Namespace) -> bool:
    session = CliSession(arguments)
    with terminal.progress(f"Auditing {', '.join(session.fleet.clusters)}") as progress:
        audits = session.in_each(lambda cluster: _audit(session, cluster, arguments.selector, progress))
    if arguments.selector and audits and not any(one.nodes or one.left_alone for one in audits.values()):
        raise Failure(f"no Node matches {arguments.selector}")  # a typo must not pass in CI
    if arguments.json:
        terminal.as_json(audits)
    else:
        terminal.plainly(line for name, audit in audits.items() for line in _in_words(name, audit))
    return not session.failed and not any(one.findings or one.uncovered for one in audits.values())


def _audit(
    session: CliSession, cluster: LiveCluster, selector: str | None, progress: terminal.Progress
) -> Audit:
    layout = read_cluster(session.settings, cluster, selector, progress)
    reclaims = progress.counting("reclaims", reclaim_each(layout, datetime.now(UTC).replace(microsecond=0)))
    return Audit(len(layout.nodes), layout.left_alone, layout.uncovered, findings(reclaims))


def _in_words(cluster: str, audit: Audit) -> Iterator[str]:
    hurt = 0
    for (kind, workload), found in groupby(audit.findings, lambda one: (one.kind, one.workload)):
        hurt += 1
        yield f"{kind} {workload}"
        for one in found:
            yield f"  With {terminal.some(one.nodes, most=2)} reclaimed, {one.detail}."
            yield f"    Cure: {one.cure}."
    if hurt:
        yield ""
    left_alone = f" ({audit.left_alone} more are left alone)" if audit.left_alone else ""
    yield f"{cluster}: Nodes reclaimed in turn: {audit.nodes}{left_alone}. Workloads hurt: {hurt}."
    if audit.uncovered:
        yield (
            f"{cluster}: no warning can be matched to {terminal.some(audit.uncovered)}, so every pod there "
            "would die untold. See `nodetender doctor`."
        )

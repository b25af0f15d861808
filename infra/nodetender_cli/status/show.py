"""The status in words: a line for each cluster, and more only where something is happening."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from nodetender.core.model.policy import Mode
from nodetender.core.phase import Phase
from nodetender_cli import terminal
from nodetender_cli.pause import in_words
from nodetender_cli.status.read import ClusterStatus
from nodetender_cli.terminal import Cell, text
from nodetender_cli.times import roughly, stamp
from nodetender_cli.under_way import UnderWay

_MOST_AT_REST = 5  # Nodes of a cluster that need nobody's attention, and dates of maintenance
_MOST_PODS = 5
_ACTIVE = (Phase.DRAINING, Phase.WAITING, Phase.CORDONED)


def show(clusters: Mapping[str, ClusterStatus | None], now: datetime) -> None:
    header = ["CLUSTER", "MODE", "VERSION", "NODES", "MARKED", "SLOTS"]
    terminal.table(([name, *_summary(one)] for name, one in clusters.items()), header)
    for name, one in clusters.items():
        if one and (one.pause or one.warnings or one.nodes or one.slots.held_by or one.maintenance):
            terminal.say()
            terminal.say(text(name, "bold"))
            _show_cluster(one, now)


def _summary(one: ClusterStatus | None) -> list[Cell]:
    if not one:
        return [text("unreadable", "bold red")]
    modes = ", ".join(
        f"{mode} ({count})" if len(one.modes) > 1 else mode for mode, count in one.modes.items()
    )
    mode = text(
        f"paused ({modes})" if one.pause else modes,
        "yellow" if one.pause or Mode.DRY_RUN in one.modes else "",
    )
    slots = f"{len(one.slots.held_by)} of {one.slots.budget}"
    return [mode, one.version or "unknown", str(one.node_count), str(len(one.nodes)), slots]


def _show_cluster(one: ClusterStatus, now: datetime) -> None:
    if one.pause:
        terminal.say(text(f"  {in_words(one.pause)}", "yellow"))
    for warning in one.warnings:
        terminal.say(text(f"  {warning}. See `nodetender doctor`.", "red"))
    _show_nodes(one.nodes, now)
    if one.slots.held_by:
        terminal.say(f"  Holding a slot: {terminal.some(one.slots.held_by)}")
    if one.slots.replacing:
        terminal.say(f"  Ended, and awaiting a replacement's Node: {terminal.some(one.slots.replacing)}")
    if one.slots.waiting:
        terminal.say(f"  Waiting for a slot: {terminal.some(one.slots.waiting)}")
    if one.maintenance:
        terminal.say("  Maintenance to come:")
        rows = (
            (
                f"{stamp(due.date)} UTC",
                f"in {roughly(due.date - now)}" if due.date > now else "now",
                due.reason,
                due.node,
            )
            for due in one.maintenance[:_MOST_AT_REST]
        )
        terminal.table(rows, indent=4)
        _say_how_many_more(len(one.maintenance) - _MOST_AT_REST)


def _show_nodes(nodes: Sequence[UnderWay], now: datetime) -> None:
    def urgency(node: UnderWay) -> tuple[bool, bool, datetime]:
        return node.phase is not Phase.DRAINING, not node.deadline, node.deadline or now

    active = sorted((node for node in nodes if node.phase in _ACTIVE or node.is_overdue), key=urgency)
    at_rest = [node for node in nodes if node.phase not in _ACTIVE and not node.is_overdue]
    if nodes:
        rows = (row for node in (*active, *at_rest[:_MOST_AT_REST]) for row in _rows(node, now))
        terminal.table(rows, ["NODE", "PHASE", "LEFT", "WHY"], indent=2)
        _say_how_many_more(len(at_rest) - _MOST_AT_REST)


def _rows(node: UnderWay, now: datetime) -> Iterator[Sequence[Cell]]:
    left = roughly(node.deadline - now) if node.deadline else ""
    yield node.node, text(node.phase, "cyan" if node.phase is Phase.DRAINING else ""), left, node.why
    if node.is_overdue:
        yield "", "", "", text("its next pass is overdue. See `nodetender doctor`.", "red")
    pods = [pod for pod in node.pods if pod.holds_up]
    for pod in pods[:_MOST_PODS]:
        yield "", "", "", text(f"{pod.pod}: {pod.in_words(now)}", "yellow" if pod.blocked_by else "")
    if len(pods) > _MOST_PODS:
        yield "", "", "", f"and {len(pods) - _MOST_PODS} more pods: `nodetender plan {node.node}`"


def _say_how_many_more(count: int) -> None:
    if count > 0:
        terminal.say(text(f"  and {count} more, which --json lists", "dim"))

"""`nodetender doctor`: checks everything that a warning depends on, before or after deploying."""

import time
from argparse import Namespace
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from functools import cache

from nodetender.errors import Failure
from nodetender.locate.fleet import LiveCluster
from nodetender.sweep.inventory import take_inventory
from nodetender_cli import terminal
from nodetender_cli.deployed import Deployed, Heartbeat
from nodetender_cli.doctor import inside, stack, way_in
from nodetender_cli.doctor.finding import Finding, Status, findings
from nodetender_cli.groups import Group, list_groups
from nodetender_cli.reach import Operator

WAIT_SECONDS = 180  # a new rule may miss its first minute, and a new access entry its first heartbeat
POLL_SECONDS = 2

_STYLES = {Status.OK: "green", Status.WARN: "yellow", Status.FAIL: "bold red"}


def run(arguments: Namespace) -> bool:
    operator = Operator(arguments)
    names, deployed = list(operator.fleet.clusters), operator.deployed
    all_groups = cache(lambda: list_groups(operator.aws))
    with terminal.progress(f"Checking {', '.join(names)}"):
        general = [
            *findings(None, "bootstrap", stack.bootstrap(operator)),
            *findings(None, "stack", stack.stack(operator, expected=arguments.wait)),
        ]
        by_cluster = operator.in_each(lambda cluster: _examine(operator, cluster, all_groups))

    beats: dict[str, Heartbeat] = {}
    if deployed:
        # A cluster that already fails may never give a healthy heartbeat.
        hopeful = [name for name in names if _is_sound(by_cluster[name])]
        beats = _wait_for(hopeful, deployed) if arguments.wait else _heartbeats(deployed)
        general += findings(None, "heartbeat", stack.heartbeat(deployed, beats))
        general += findings(None, "dead letters", stack.dead_letters(deployed))
    endpoints = operator.in_each(
        lambda one: findings(one.name, "endpoint", way_in.endpoint(operator, one.config, beats))
    )

    found = [*general, *(finding for name in names for finding in (*endpoints[name], *by_cluster[name]))]
    if arguments.json:
        terminal.as_json(found)
    else:
        _show(found)
    return _is_sound(found)


def _examine(
    operator: Operator, cluster: LiveCluster, all_groups: Callable[[], list[Group]]
) -> list[Finding]:
    name = cluster.name
    found = [
        *findings(name, "authentication", way_in.authentication(operator, cluster.config)),
        *findings(name, "access entries", way_in.access_entries(operator, cluster.config)),
    ]
    try:
        inventory = take_inventory(cluster, datetime.now(UTC))
    except Failure as failure:
        fix = f"Be an admin with a route to the cluster, or pass --cluster {name} --context NAME."
        return [*found, Finding(name, "your access", Status.FAIL, terminal.cause(failure), (fix,))]
    return [
        *found,
        *findings(name, "rbac", inside.rbac_rights(operator, cluster)),
        *findings(name, "nodes", inside.state(inventory)),
        *findings(name, "hooks", inside.hooks(operator, inventory, all_groups)),
        *findings(name, "other handlers", inside.other_handlers(cluster)),
    ]


def _heartbeats(deployed: Deployed) -> dict[str, Heartbeat]:
    return deployed.heartbeats(max(deployed.changed, datetime.now(UTC) - stack.SILENCE))


def _wait_for(healthy: Collection[str], deployed: Deployed) -> dict[str, Heartbeat]:
    give_up = time.monotonic() + WAIT_SECONDS
    with terminal.progress(f"Waiting up to {WAIT_SECONDS} s for a healthy heartbeat"):
        while True:
            beats = _heartbeats(deployed)
            arrived = beats and all(name in beats and not beats[name].error for name in healthy)
            if arrived or time.monotonic() > give_up:
                return beats
            time.sleep(POLL_SECONDS)


def _is_sound(found: list[Finding]) -> bool:
    return all(finding.status is not Status.FAIL for finding in found)


def _show(found: list[Finding]) -> None:
    rows = (
        (terminal.text(one.status, _STYLES[one.status]), one.cluster or "", one.check, one.detail)
        for one in found
    )
    terminal.table(rows, ["", "CLUSTER", "CHECK", "FINDING"])
    # Below the table, where a long command is not folded.
    for one in found:
        if one.fix:
            terminal.say()
            heading = f"To fix: {' '.join(filter(None, [one.cluster, one.check]))}"
            terminal.say(terminal.text(heading, _STYLES[one.status]))
            for step in one.fix:
                terminal.say(f"  {step}")

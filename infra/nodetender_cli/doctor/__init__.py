"""`nodetender doctor`: checks everything that a warning depends on, before or after deploying."""

import time
from argparse import Namespace
from collections.abc import Callable, Collection
from datetime import UTC, datetime
from functools import cache

from nodetender.core.model.objects import Node
from nodetender.errors import Failure
from nodetender.locate.fleet import LiveCluster
from nodetender_cli import terminal
from nodetender_cli.deployed import SILENCE, Canary, Deployed
from nodetender_cli.doctor import access, alarms, coverage, hooks, inside, network, rights, stack
from nodetender_cli.doctor.finding import Finding, Status, findings
from nodetender_cli.groups import Group, list_groups
from nodetender_cli.session import CliSession

WAIT_SECONDS = 180  # a new rule may miss its first minute, and a new access entry its first canary
POLL_SECONDS = 2

_STYLES = {Status.OK: "green", Status.WARN: "yellow", Status.FAIL: "bold red"}


def run(arguments: Namespace) -> bool:
    session = CliSession(arguments)
    names, deployed = list(session.fleet.clusters), session.deployed
    all_groups = cache(lambda: list_groups(session.aws))
    with terminal.progress(f"Checking {', '.join(names)}"):
        general = [
            *findings(None, "bootstrap", stack.bootstrap(session)),
            *findings(None, "stack", stack.stack(session, expected=arguments.wait)),
        ]
        by_cluster = session.in_each(lambda cluster: _examine(session, cluster, all_groups))

    canaries: dict[str, Canary] = {}
    if deployed:
        # A cluster that already fails may never give a healthy canary.
        hopeful = [name for name in names if is_sound(by_cluster[name])]
        canaries = _wait_for(hopeful, deployed) if arguments.wait else _canaries(deployed)
        general += findings(None, "heartbeat", stack.canary(deployed, canaries))
        general += findings(None, "version", stack.version(canaries))
        general += findings(None, "drift", stack.drift(session, deployed))
        general += findings(None, "dead letters", stack.dead_letters(deployed))
        general += findings(None, "alarms", alarms.alarms(deployed))
    endpoints = session.in_each(
        lambda one: [
            *findings(one.name, "endpoint", access.endpoint(session, one.config, canaries)),
            *findings(one.name, "security group", network.security_group(session, one.config, canaries)),
        ]
    )

    found = [*general, *(finding for name in names for finding in (*endpoints[name], *by_cluster[name]))]
    if arguments.json:
        terminal.as_json(found)
    else:
        show(found)
        if (arguments.profile or arguments.region) and any(one.fix for one in found):
            terminal.note("Give each `aws` and `nodetender` command above the same --profile and --region.")
    return is_sound(found)


def _examine(
    session: CliSession, cluster: LiveCluster, all_groups: Callable[[], list[Group]]
) -> list[Finding]:
    name = cluster.name
    found = [
        *findings(name, "authentication", access.authentication(session, cluster.config)),
        *findings(name, "access entries", access.access_entries(session, cluster.config)),
    ]
    try:
        nodes = list(cluster.api.all(Node, Node))
    except Failure as failure:
        fix = f"Be an admin with a route to the cluster, or pass --cluster {name} --context NAME."
        return [*found, Finding(name, "your access", Status.FAIL, terminal.cause(failure), (fix,))]
    return [
        *found,
        *findings(name, "rbac", rights.rbac_rights(session, cluster)),
        *findings(name, "admission", rights.admission_policy(cluster)),
        *findings(name, "cordon", rights.cordon(cluster)),
        *findings(name, "mode", inside.mode(session, cluster, nodes)),
        *findings(name, "coverage", coverage.coverage(session, cluster, nodes)),
        *findings(name, "nodes", inside.marks(nodes)),
        *findings(name, "hooks", hooks.hooks(session, cluster, nodes, all_groups)),
        *findings(name, "other handlers", inside.other_handlers(session, cluster)),
    ]


def _canaries(deployed: Deployed) -> dict[str, Canary]:
    return deployed.canaries(max(deployed.changed, datetime.now(UTC) - SILENCE))


def _wait_for(healthy: Collection[str], deployed: Deployed) -> dict[str, Canary]:
    give_up = time.monotonic() + WAIT_SECONDS
    with terminal.progress(f"Waiting up to {WAIT_SECONDS} s for a healthy canary"):
        while True:
            canaries = _canaries(deployed)
            arrived = canaries and all(name in canaries and not canaries[name].error for name in healthy)
            if arrived or time.monotonic() > give_up:
                return canaries
            time.sleep(POLL_SECONDS)


def is_sound(found: list[Finding]) -> bool:
    return all(finding.status is not Status.FAIL for finding in found)


def show(found: list[Finding]) -> None:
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

"""What an operator waits for in a large cluster, from the start of the process to its end."""

import json
import os
import pty
import select
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from nodetender_local.identities import OPERATOR
from tests.bench import floors
from tests.bench.figures import Figure, Timing, check, ratio
from tests.bench.functions import PATIENCE_SECONDS, peak_megabytes

PODS_EACH, MEGABYTES = 6, 512

_NODES = "/api/v1/nodes?limit=500"
_FOR_AN_AUDIT = (
    _NODES,
    "/api/v1/pods?limit=500&fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed",
    "/apis/apps/v1/replicasets?limit=500",
    "/apis/apps/v1/deployments?limit=500",
    "/apis/policy/v1/poddisruptionbudgets?limit=500",
)


def measure(rig):
    """`audit` and `status` at 5,000 Nodes and 30,000 pods against their bare lists, and against a tenth"""
    medium, large = (_at(rig, rig.site(name)) for name in ("medium", "large"))
    few, many = (len(rig.site(name).hosts) for name in ("medium", "large"))
    for command, (ours, floor, peaks) in large.items():
        name = f"`{command}` at {many:,} Nodes"
        yield ratio(f"{name} and {many * PODS_EACH:,} pods", ours, floor, 1.5)
        yield ratio(f"{name} against {few:,}", ours, medium[command][0], many / few)
        yield Figure(f"Peak memory of {name}", "MB", peaks, MEGABYTES)


def _at(rig, site):
    alone, warned, *others = site.hosts
    # The first Node's Deployments have no pod elsewhere, which an audit must find.
    with site.with_pods({alone: PODS_EACH}, dict.fromkeys((warned, *others), PODS_EACH)):
        dark = {f"default/{pod.app}" for pod in site.pods[alone]}

        def finds_the_dark(told):
            return told["nodes"] == len(site.hosts) and {one["workload"] for one in told["findings"]} == dark

        def shows_the_drain(told):
            shown = [one["node"] for one in told["nodes"]]
            return told["node_count"] == len(site.hosts) and shown == [warned.node]

        audit = _rounds(rig, site, "audit", _FOR_AN_AUDIT, finds_the_dark)
        with rig.probed(rig.consumer, site.name) as consumer:
            consumer.deliver(rig.aws.warnings([warned]))
        return {"audit": audit, "status": _rounds(rig, site, "status", [_NODES], shows_the_drain)}


def _rounds(rig, site, command, lists, is_right):
    ours, floor, peaks = [], [], []
    with floors.minimal_client(rig, site, site.cluster.admin_token) as client:
        for _ in rig.rounds:
            site.settle()
            rig.aws.take_counts()
            seconds, peak, told = _run(rig, command, site.name)
            check(is_right(told), f"`{command}` said: {json.dumps(told)[:1000]}")
            ours.append(Timing(seconds, dict(rig.aws.take_counts())))
            peaks.append(peak)
            site.settle()
            floor.append(client.deliver([floors.lists(*lists)]))
    return ours, floor, peaks


def _run(rig, command, cluster):
    """With its stderr on a terminal, where it must show its progress."""
    screen, terminal = pty.openpty()
    shown, peak, began = b"", 0, time.monotonic()
    environment = OPERATOR.environment(rig.aws.endpoint) | {
        "HOME": str(rig.workspace.folder),
        "TERM": "xterm",
    }
    arguments = [Path(sys.executable).with_name("nodetender"), command, f"--cluster={cluster}", "--json"]
    with TemporaryFile() as output:
        child = subprocess.Popen(
            arguments, stdout=output, stderr=terminal, env=environment, cwd=rig.workspace.folder
        )
        os.close(terminal)
        with suppress(OSError):  # the terminal closes when the child ends
            while select.select([screen], [], [], PATIENCE_SECONDS)[0]:
                shown += os.read(screen, 65536)
                peak = max(peak, peak_megabytes(child.pid))
        seconds = time.monotonic() - began
        child.kill()
        child.wait()
        os.close(screen)
        output.seek(0)
        told = output.read()
    check(told, f"`{command}` failed: {shown.decode()[-1000:]}")
    check(f"ing {cluster}".encode() in shown, f"`{command}` showed no progress")
    return seconds, peak, json.loads(told)[cluster]

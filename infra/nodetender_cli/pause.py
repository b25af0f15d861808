"""`nodetender pause` and `resume`: the switch on each cluster's Lease."""

import getpass
from argparse import Namespace
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from nodetender.core.model.objects import PAUSED_ANNOTATION
from nodetender.core.model.pause import Pause
from nodetender.errors import Failure
from nodetender.kube.api import Api
from nodetender.locate.fleet import LiveCluster
from nodetender_cli import terminal
from nodetender_cli.replies import read
from nodetender_cli.retry import retry_on_conflict
from nodetender_cli.session import CliSession, Purpose
from nodetender_cli.times import stamp

Change = tuple[Pause | None, Pause | None]  # before and after


def run(arguments: Namespace) -> bool:
    # By a context, the switch works even while AWS does not answer.
    session = CliSession(arguments, Purpose.OPERATE, asks_stack=not arguments.context)
    switch = partial(_pause, arguments) if arguments.command == "pause" else _resume
    changes = session.in_each(lambda cluster: retry_on_conflict(partial(switch, cluster)))
    if arguments.json:
        terminal.as_json(
            {
                name: {"paused": bool(after), "changed": before != after} | (dict(after) if after else {})
                for name, (before, after) in changes.items()
            }
        )
    else:
        for name, (before, after) in changes.items():
            terminal.say(f"{name}: {_what_changed(before, after)}")
    return not session.failed


def in_words(pause: Pause) -> str:
    parts = (
        "paused",
        f"since {stamp(pause.since)} UTC" if pause.since else "",
        f"until {stamp(pause.until)} UTC" if pause.until else "",
        pause.by and f"by {pause.by}",
        pause.reason and f"({pause.reason})",
    )
    return " ".join(filter(None, parts))


def _pause(arguments: Namespace, cluster: LiveCluster) -> Change:
    """Pausing again sets a new end, or none, and keeps the start, from which the alarm counts."""
    lease, now = cluster.lease(fresh=True), datetime.now(UTC).replace(microsecond=0)
    before = lease.pause
    if before and not (before.until or arguments.duration or arguments.reason):
        return before, before
    after = Pause(
        since=(before and before.since) or now,
        until=arguments.duration and now + arguments.duration,
        by=_who(cluster.api),
        reason=arguments.reason or (before.reason if before else ""),
    )
    cluster.api.put_lease(lease.setting(PAUSED_ANNOTATION, after.to_json()))
    return before, after


def _resume(cluster: LiveCluster) -> Change:
    lease = cluster.lease(fresh=True)
    if lease.paused:
        cluster.api.put_lease(lease.setting(PAUSED_ANNOTATION, None))
    return lease.pause, None


def _who(api: Api) -> str:
    """The name that the cluster's audit log has too. Kubernetes tells it from 1.28 on."""
    with suppress(Failure):
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
        reply = api.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)
        return str(read(api, reply, "ask who you are")["status"]["userInfo"]["username"])[:200]
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return ""


def _what_changed(before: Pause | None, after: Pause | None) -> str:
    if not after:
        return "resumed within 10 s" if before else "not paused"
    if before:
        return f"{'already' if before == after else 'now'} {in_words(after)}"
    end = f", until {stamp(after.until)} UTC" if after.until else ""
    return f"paused within 10 s{end}; `nodetender resume` ends that"

"""`nodetender pause` and `resume`: the switch on each cluster's Lease."""

from argparse import Namespace
from datetime import UTC, datetime

from nodetender.core.model.objects import PAUSED_ANNOTATION
from nodetender.kube.api import Api
from nodetender_cli import terminal
from nodetender_cli.retry import retry_on_conflict
from nodetender_cli.session import CliSession, Purpose


def run(arguments: Namespace) -> bool:
    # By a context, the switch works even while AWS does not answer.
    session, paused = (
        CliSession(arguments, Purpose.OPERATE, asks_stack=not arguments.context),
        arguments.command == "pause",
    )
    changed = session.in_each(lambda cluster: retry_on_conflict(lambda: _switch(cluster.api, paused)))
    if arguments.json:
        terminal.as_json({name: {"paused": paused, "changed": done} for name, done in changed.items()})
    else:
        done, already = (
            ("paused within 10 s; `nodetender resume` ends that", "already paused")
            if paused
            else ("resumed within 10 s", "not paused")
        )
        for name in changed:
            terminal.say(f"{name}: {done if changed[name] else already}")
    return not session.failed


def _switch(api: Api, paused: bool) -> bool:
    lease = api.lease()
    if lease.paused == paused:
        return False
    since = datetime.now(UTC).isoformat(timespec="seconds")
    api.put_lease(lease.setting(PAUSED_ANNOTATION, since if paused else None))
    return True

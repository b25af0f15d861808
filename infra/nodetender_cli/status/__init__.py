"""`nodetender status`: what is being done right now, and what is to come. It only reads."""

from argparse import Namespace
from datetime import UTC, datetime
from time import monotonic, sleep

from nodetender_cli import terminal
from nodetender_cli.session import CliSession, Purpose
from nodetender_cli.status.read import ClusterStatus, read_status
from nodetender_cli.status.show import show

WATCH_SECONDS = 2


def run(arguments: Namespace) -> bool:
    session = CliSession(arguments, Purpose.OPERATE)
    began = monotonic()
    with terminal.progress(f"Reading {', '.join(session.fleet.clusters)}") as progress:
        clusters = read_status(session, progress)
    _print(clusters, arguments)
    while arguments.watch:
        # A large cluster's lists are no small load, so they take at most a third of the time.
        sleep(max(WATCH_SECONDS, 2 * (monotonic() - began)))
        began = monotonic()
        _print(read_status(session, terminal.Progress()), arguments)
    return not session.failed


def _print(clusters: dict[str, ClusterStatus | None], arguments: Namespace) -> None:
    if arguments.json:
        terminal.as_json(clusters, one_line=arguments.watch)
        return
    if arguments.watch:
        terminal.clear()
    show(clusters, datetime.now(UTC))

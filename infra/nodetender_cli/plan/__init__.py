"""`nodetender plan`: what the sweep or an event would do. It only reads."""

from argparse import Namespace

from nodetender.core.model.kinds import Kind
from nodetender.errors import SettingsError
from nodetender_cli.plan import event, sweep
from nodetender_cli.session import CliSession


def run(arguments: Namespace) -> bool:
    session = CliSession(arguments)
    if not arguments.event:
        return sweep.show(session, arguments.node, as_json=arguments.json)
    if not arguments.node:
        raise SettingsError("--event needs a Node: nodetender plan NODE --event KIND")
    return event.show(session, arguments.node, Kind(arguments.event), as_json=arguments.json)

"""`nodetender local`: the whole stack on this machine."""

import json
import shlex
from argparse import Namespace

from nodetender.errors import SettingsError
from nodetender.settings import file as settings_file
from nodetender_cli.demo.world import CLUSTER, World
from nodetender_local import command
from nodetender_local.stack import LocalStack


def run(arguments: Namespace) -> bool:
    if arguments.config and arguments.sample:
        raise SettingsError("--sample brings its own cluster, so it cannot go with --config")
    if arguments.config:
        settings = settings_file.load(arguments.config)
    else:
        settings = settings_file.validate(
            {"clusters": [CLUSTER if arguments.sample else "local"]}, "settings"
        )
    command.run(
        settings, arguments.env_file, arguments.sweep_every, _add_sample if arguments.sample else None
    )
    return True


def _add_sample(stack: LocalStack) -> list[str]:
    """Gives the commands to try."""
    detail = {"instance-id": World(stack).id("spot"), "instance-action": "terminate"}
    warning = {
        "Source": "aws.ec2",
        "DetailType": "EC2 Spot Instance Interruption Warning",
        "Detail": json.dumps(detail),
    }
    put = ["aws", "--endpoint-url", stack.aws.endpoint, "events", "put-events", "--entries"]
    commands = ("explain spot", "status", "history", "audit")
    return [shlex.join([*put, json.dumps([warning])]), *(f"nodetender {one}" for one in commands)]

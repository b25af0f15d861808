"""`nodetender local`: the whole stack on this machine."""

from argparse import Namespace

from nodetender.settings import file as settings_file
from nodetender_local import command


def run(arguments: Namespace) -> bool:
    if arguments.config:
        settings = settings_file.load(arguments.config)
    else:
        settings = settings_file.validate({"clusters": ["local"]}, "settings")
    command.run(settings, arguments.env_file, arguments.sweep_every)
    return True

"""`nodetender completion`: a script that teaches a shell the commands and their flags."""

from argparse import Namespace

import shtab

from nodetender_cli.parser import parser


def run(arguments: Namespace) -> bool:
    print(shtab.complete(parser(), arguments.shell))
    return True

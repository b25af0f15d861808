"""The `nodetender` command. A subcommand's module is imported only when it runs."""

import atexit
import gc
import os
import platform
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec

from nodetender_cli.parser import parser

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    # At Python's 700, the collector walks each page of a large list again and again, and finds nothing.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # nor need it walk the libraries as the process ends
    try:
        status = _run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as after `| head`; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    return status


def _run(arguments: Namespace) -> int:
    from botocore.exceptions import BotoCoreError

    from nodetender.errors import Failure, SettingsError
    from nodetender_cli import terminal

    expected: tuple[type[Exception], ...] = (Failure, SettingsError, BotoCoreError)
    try:
        if arguments.command in ("demo", "local"):
            expected += _local_stack_errors()
        if arguments.command == "export":
            expected += _export_errors()
        module = "pause" if arguments.command == "resume" else arguments.command
        return 0 if import_module(f"nodetender_cli.{module}").run(arguments) else FAILED
    except expected as error:
        terminal.complain(error)
        return BAD_INPUT if isinstance(error, SettingsError) else FAILED


def _export_errors() -> tuple[type[Exception], ...]:
    from nodetender.errors import Failure

    if not all(map(find_spec, ("aws_cdk", "filelock", "platformdirs", "rattler", "uv"))):
        raise Failure("export needs the extra `cdk`. In the checkout, run: pip install '.[cdk]'")
    from nodetender_cdk.programs import InstallError

    return (InstallError,)


def _local_stack_errors() -> tuple[type[Exception], ...]:
    from nodetender.errors import Failure

    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise Failure("the local stack needs x86-64 Linux. Use a VM or container of that kind.")
    if not all(map(find_spec, ("aws_cdk", "awslambdaric", "cryptography", "moto", "rattler"))):
        raise Failure("the local stack is not installed. Run: pip install 'nodetender[local]'")
    from nodetender_cdk.programs import InstallError
    from nodetender_local.errors import StartError

    return InstallError, StartError

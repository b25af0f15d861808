"""`nodetender local`: runs the stack until it is told to stop."""

import shlex
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nodetender.settings import Settings
from nodetender_local.errors import StartError
from nodetender_local.stack import LocalStack

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run(
    settings: Settings,
    env_file: Path,
    sweep_every_seconds: float | None = None,
    populate: Callable[[LocalStack], list[str]] | None = None,
) -> None:
    """The env file exists, whole, for exactly as long as the stack is ready.

    `populate` fills the stack before that, and gives commands to try on it.
    """
    if env_file.exists() and not env_file.is_file():
        raise StartError(f"{env_file}: is not a regular file")
    draft = env_file.with_name(f".{env_file.name}.draft")
    try:
        env_file.unlink(missing_ok=True)
        draft.touch()
    except OSError as error:
        raise StartError(f"{env_file}: {error.strerror}") from None

    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)
    print(f"Starting {', '.join(cluster.name for cluster in settings.clusters)} ...", file=sys.stderr)
    try:
        with (
            suppress(KeyboardInterrupt),
            LocalStack(settings, sweep_every_seconds=sweep_every_seconds) as stack,
        ):
            to_try = populate(stack) if populate else []
            draft.write_text("".join(f"{name}={value}\n" for name, value in stack.environment.items()))
            draft.replace(env_file)
            use = f"set -a; . {shlex.quote(str(env_file.absolute()))}; set +a"
            print("Ready. Ctrl-C stops it. In another shell:", use, *to_try, sep="\n  ", file=sys.stderr)
            while True:
                time.sleep(1)  # briefly: a signal that lands on another thread does not end a wait here
    finally:
        draft.unlink(missing_ok=True)
        env_file.unlink(missing_ok=True)


def _interrupt(*_: object) -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # a second one must not cut the cleaning up short
    raise KeyboardInterrupt

"""All that the commands print. Names and messages come from clusters and logs, so they stay plain text."""

import json
import re
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.table import Table
from rich.text import Text

Cell = str | Text
T = TypeVar("T")

_COUNT_EVERY = 500
_UNFOLDED = 10_000  # columns; in a pipe, a row stays on one line for grep
# The runtime's errors end in advice on the functions' access, which is not the operator's.
_ADVICE = re.compile(r" (Run `nodetender \w+`|Check the function's route to it)\.$")


def text(content: object, style: str = "") -> Text:
    """No markup is read in a Text. Control characters are spelt out, so that they move no cursor."""
    return Text("".join(char if char.isprintable() else repr(char)[1:-1] for char in str(content)), style)


def say(*parts: Cell) -> None:
    """Never folded, so that a command in it can be copied."""
    Console().print(Text.assemble(*map(_as_text, parts)), soft_wrap=True)


def plainly(lines: Iterable[str]) -> None:
    """For thousands of lines, over which `say` would take seconds."""
    for line in lines:
        print(line if line.isprintable() else text(line).plain)


def note(message: object) -> None:
    Console(stderr=True).print(text(message), soft_wrap=True)


def complain(error: Exception) -> None:
    note(f"nodetender: {cause(error)}")


def cause(error: Exception) -> str:
    """Why a call of the operator's own failed."""
    return _ADVICE.sub(" Check your own access to the cluster, or pass --context.", str(error)).replace(
        "\n", " "
    )


def some(names: Sequence[str], separator: str = ", ", most: int = 5) -> str:
    """Few enough for a line. `--json` has them all."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return separator.join(names[:most]) + more


def table(
    rows: Iterable[Sequence[Cell]], header: Sequence[str] = (), *, indent: int = 0, width: int | None = None
) -> None:
    grid = Table(
        *header,
        box=None,
        pad_edge=False,
        show_header=any(header),
        header_style="dim",
    )
    for row in rows:
        grid.add_row(*map(_as_text, row))
    for column in grid.columns:
        column.overflow = "fold"
    console = Console()
    width = min(console.width, width or _UNFOLDED) if console.is_terminal else width or _UNFOLDED
    for segments in console.render_lines(grid, console.options.update_width(width - indent), pad=False):
        line = Text.assemble(" " * indent, *((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line, soft_wrap=True)


def as_json(value: Any, *, one_line: bool = False) -> None:
    print(json.dumps(value, indent=None if one_line else 2, default=to_jsonable_python), flush=True)


def clear() -> None:
    """In a pipe, an empty line stands for it."""
    console = Console()
    console.clear() if console.is_terminal else console.print()


class Progress:
    """Counts what long lists have given so far."""

    def __init__(self, show: Callable[[str], None] = lambda counts: None) -> None:
        self._show = show
        self._counts: Counter[str] = Counter()
        self._lock = threading.Lock()

    def counting(self, what: str, things: Iterable[T]) -> Iterator[T]:
        for number, thing in enumerate(things, 1):
            if number % _COUNT_EVERY == 0:
                with self._lock:
                    self._counts[what] += _COUNT_EVERY
                    self._show(", ".join(f"{count:,} {what}" for what, count in self._counts.items()))
            yield thing


@contextmanager
def progress(doing: str) -> Iterator[Progress]:
    """A spinner with the counts on a terminal, and one line elsewhere."""
    if sys.stderr.isatty():
        with Console(stderr=True).status(text(doing)) as spinner:
            yield Progress(lambda counts: spinner.update(text(f"{doing}: {counts}")))
    else:
        note(f"{doing} ...")
        yield Progress()


def _as_text(cell: Cell) -> Text:
    return cell if isinstance(cell, Text) else text(cell)

"""The results: a table for people, and everything as JSON."""

import json
import os
import platform
import re
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path


def table(figures):
    """In Markdown, which reads as well in a terminal as in the docs."""
    rows = [("Work", "Median", "Spread", "Target", "Verdict", "Measured")]
    rows += [
        (
            one.name,
            f"{_number(one.value)} {one.unit}",
            f"{_number(min(one.samples))} to {_number(max(one.samples))}",
            "" if one.target is None else f"{one.target:g} {one.unit}",
            one.verdict,
            one.note,
        )
        for one in figures
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def breakdown(figure):
    """What each side of a ratio spent in its last round."""
    sides = {side: figure.raw[side][-1].spent for side in ("ours", "against") if side in figure.raw}
    lines = [f"  {figure.name}: {_number(figure.value)} {figure.unit}  {figure.verdict}  {figure.note}"]
    for side, spent in sides.items():
        if spent:
            lines.append(f"      {side}: {', '.join(f'{n:g} {what}' for what, n in spent.items())}")
    return "\n".join(lines)


def conditions(options):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "processor": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "scale": options.scale,
        "rounds": options.rounds,
    }


def to_json(conditions, results):
    return json.dumps({"conditions": conditions, "benchmarks": results}, indent=1, default=asdict)


def _number(value):
    return f"{value:.0f}" if value >= 100 or value == int(value) else f"{value:.2f}"

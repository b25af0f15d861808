"""`nodetender explain`: what was done to an instance and why, from the decision log alone."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from nodetender.core.model.objects import instance_id_in
from nodetender.errors import Failure, SettingsError
from nodetender_cli import terminal
from nodetender_cli.deployed import Line, read_log
from nodetender_cli.session import CliSession
from nodetender_cli.timeline import Step, timeline


@dataclass(frozen=True)
class Story:
    instance: str
    cluster: str | None
    node: str | None
    steps: list[Step]


def run(arguments: Namespace) -> bool:
    given = arguments.subject.strip().lower()
    subject = instance_id_in(given) or given
    # Nothing else can be in the log as a name, and none of this means anything in a quoted filter term.
    if not re.fullmatch(r"([a-z0-9-]{1,63}/)?[a-z0-9.-]{1,253}", subject):
        raise SettingsError(f"{arguments.subject[:80]!r} is not an instance id, a Node's name or a pod's")

    session = CliSession(arguments)
    group = arguments.log_group or (session.deployed and session.deployed.outputs["LogGroupName"])
    if not group:
        raise Failure(f"{session.aws.region} has no stack. Its log outlives it: pass --log-group NAME.")
    since = datetime.now(UTC) - timedelta(days=arguments.days)
    with terminal.progress(f"Searching {arguments.days} days of {group}"):
        histories = _histories(subject, partial(read_log, session.aws, group, since=since))
    stories = [
        Story(id, _last(lines, "cluster"), _last(lines, "node"), timeline(lines))
        for id, lines in histories.items()
        if arguments.cluster in (None, *(line.get("cluster") for line in lines))
    ]
    if not stories:
        raise Failure(f"no decision of the last {arguments.days} days names {subject}. See --days.")

    if arguments.json:
        terminal.as_json(stories)
        return True
    for story in stories:
        names = {"instance": story.instance, "Node": story.node, "cluster": story.cluster}
        terminal.say(terminal.text(", ".join(f"{key} {name}" for key, name in names.items() if name), "bold"))
        terminal.table(_rows(story.steps), ["TIME (UTC)", "WHY, AND WHAT WAS DONE"], indent=2)
    return True


def _histories(subject: str, search: Callable[[str], list[Line]]) -> dict[str, list[Line]]:
    """By instance: a Node's name can be reused, and a pod's can turn up on one Node after another."""
    lines = [line for line in search(subject) if line.get("instance") and _names(line, subject)]
    ids = list(dict.fromkeys(line["instance"] for line in lines))
    if ids == [subject]:
        return {subject: lines}
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(search, ids)
    return {id: [line for line in next(found) if line.get("instance") == id] for id in ids}


def _names(line: Line, subject: str) -> bool:
    pods = [pod for key in ("pods", "blocked", "deleted") for pod in line.get(key, ())]
    names = (line["instance"], line.get("node"), *pods, *(pod.partition("/")[2] for pod in pods))
    return subject in names or f"delete NodeClaim {subject}" in line.get("actions", ())


def _last(lines: list[Line], key: str) -> str | None:
    """The Node's own lines count first, because those of its machine name the management cluster."""
    ranked = sorted(lines, key=lambda line: line.get("rule") not in ("machine", "pool"))
    return next((line[key] for line in reversed(ranked) if line.get(key)), None)


def _rows(steps: list[Step]) -> Iterator[tuple[str, terminal.Cell]]:
    """The reason has a row of its own whenever it changes, and what was done for it follows."""
    last_reason = ""
    for step in steps:
        time, evidence = f"{step.time:%Y-%m-%d %H:%M:%S}", step.line.get("evidence")
        if step.why == "outcome":
            yield time, terminal.text(f"outcome: {step.did}", "green")
            continue
        if (reason := f"{step.why} (evidence: {evidence})" if evidence else step.why) != last_reason:
            yield time, terminal.text(reason, "cyan")
            time, last_reason = "", reason
        repeats = f" ({step.looks} looks, until {step.until:%H:%M:%S})" if step.looks > 1 else ""
        style = "red" if step.line.get("error") else "" if step.did else "dim"
        yield time, terminal.text(f"{step.did or 'nothing to do'}{repeats}", style)

"""`nodetender explain`: what was done to an instance and why, from the decision log alone."""

import re
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from nodetender.core.model.objects import instance_id_in
from nodetender.errors import Failure, SettingsError
from nodetender.settings.file import names_in
from nodetender_cli import terminal
from nodetender_cli.log import Line, Log
from nodetender_cli.session import CliSession
from nodetender_cli.timeline import Step, timeline, what_was_done
from nodetender_cli.times import stamp

# What a StatefulSet, a DaemonSet or Job, and a Deployment or CronJob add to their own name to name a pod.
# Kubernetes makes up names without vowels, so `web` does not find the pods of `web-admin`.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
_CONTROLLERS_ENDING = rf"-\d+|(-{_RANDOM}{{6,10}}|-\d+)?-{_RANDOM}{{5}}"
_LONGEST_PREFIX = 58  # before the last five characters. The rest of a long name and its hash is cut off.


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
        raise SettingsError(
            f"{arguments.subject[:80]!r} is not an instance id, or a Node's, pod's or workload's name"
        )

    log, since = CliSession(arguments).log, datetime.now(UTC) - timedelta(days=arguments.days)
    with terminal.progress(f"Searching {arguments.days} days of {log.group}"):
        histories = _histories(log, subject, since)
    clusters = names_in(arguments.cluster)
    stories = [
        Story(id, _last(lines, "cluster"), _last(lines, "node"), timeline(_eventful(lines)))
        for id, lines in histories.items()
        if not clusters or any(line.get("cluster") in clusters for line in lines)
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


def _histories(log: Log, subject: str, since: datetime) -> dict[str, list[Line]]:
    """By instance: a Node's name can be reused, and a pod's can turn up on one Node after another."""
    if instance_id_in(subject) and (lines := log.of_instance(subject, since)):
        return {subject: lines}
    namespace, slash, name = subject.rpartition("/")
    found = log.search(namespace + slash + name[:_LONGEST_PREFIX], since)
    naming = (line for line in found if line.get("instance") and _names(line, subject))
    ids = list(dict.fromkeys(line["instance"] for line in naming))
    with ThreadPoolExecutor(4) as threads:
        return dict(zip(ids, threads.map(partial(log.of_instance, since=since), ids), strict=True))


def _names(line: Line, subject: str) -> bool:
    if subject == line.get("node") or f"delete NodeClaim {subject}" in line.get("actions", ()):
        return True
    namespace, _, name = subject.rpartition("/")
    pod = re.compile(f"{namespace or '[a-z0-9-]+'}/({_pod_names(name)})")
    # Several keys list pods, or map them to a cause or a fate.
    listed = (item for value in line.values() if isinstance(value, list | dict) for item in value)
    keys = (item.get("pod") if isinstance(item, dict) else item for item in listed)
    return any(isinstance(key, str) and pod.fullmatch(key) for key in keys)


def _pod_names(name: str) -> str:
    """A pattern for the pod of that name, or the pods of a workload of that name."""
    prefix = f"{name}-"[:_LONGEST_PREFIX]
    room = _LONGEST_PREFIX - len(prefix)
    cut_short = [f"{re.escape(prefix)}({_RANDOM}|[0-9]){{{room}}}{_RANDOM}{{5}}"] if room <= 10 else []
    return "|".join([f"{re.escape(name)}({_CONTROLLERS_ENDING})?", *cut_short])


def _eventful(lines: list[Line]) -> list[Line]:
    """Idle passes are left out, except to say once what was waited for, or why nothing was ever done."""
    happenings = [line for line in lines if _is_a_happening(line)]
    idle = [
        line
        for line in lines
        if line["message"] == "decision" and not _is_a_happening(line)
        if not happenings or line.get("rule") == "wait"
    ]
    told = {line.get("why") for line in happenings}
    first_of_each = {line["why"]: line for line in reversed(idle) if line["why"] not in told}
    return [*happenings, *first_of_each.values()]


def _is_a_happening(line: Line) -> bool:
    return line["message"] in ("decision", "outcome") and bool(what_was_done(line))


def _last(lines: list[Line], key: str) -> str | None:
    """The Node's own lines count first, because those of its machine name the management cluster."""
    ranked = sorted(lines, key=lambda line: line.get("rule") not in ("machine", "pool"))
    return next((line[key] for line in reversed(ranked) if line.get(key)), None)


def _rows(steps: list[Step]) -> Iterator[tuple[str, terminal.Cell]]:
    """The reason has a row of its own whenever it changes, and what was done for it follows."""
    last_reason = ""
    for step in steps:
        time, evidence = stamp(step.time), step.line.get("evidence")
        if step.why == "outcome":
            yield time, terminal.text(f"outcome: {step.did}", "green")
            continue
        if (reason := f"{step.why} (evidence: {evidence})" if evidence else step.why) != last_reason:
            yield time, terminal.text(reason, "cyan")
            time, last_reason = "", reason
        if step.did:
            repeats = f" ({step.looks} times, until {step.until:%H:%M:%S})" if step.looks > 1 else ""
            yield time, terminal.text(f"{step.did}{repeats}", "red" if step.line.get("error") else "")

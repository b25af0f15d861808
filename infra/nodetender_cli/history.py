"""`nodetender history`: one line for each disruption, from the log alone."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

from nodetender.core.forecast import How
from nodetender.settings.file import names_in
from nodetender_cli import disruptions, terminal
from nodetender_cli.disruptions import NO_OUTCOME, UNDER_WAY, Disruption
from nodetender_cli.log import Line, Log
from nodetender_cli.session import CliSession
from nodetender_cli.times import roughly, span, stamp

_STYLES = {"drained": "green", "timed-out": "red", "fenced": "yellow", UNDER_WAY: "cyan"}


def run(arguments: Namespace) -> bool:
    log = CliSession(arguments).log
    since = datetime.now(UTC) - arguments.since
    with terminal.progress(f"Searching {span(arguments.since)} of {log.group}"):
        everything = _read(log, since)
    filters = {
        "cluster": arguments.cluster,
        "reason": arguments.reason,
        "result": arguments.result,
        "node_pool": arguments.pool,
    }
    filters = {key: names_in(given) for key, given in filters.items() if given}
    found = [one for one in everything if all(getattr(one, key) in names for key, names in filters.items())]
    for key, names in filters.items():  # so that a typo does not pass for a quiet week
        seen = sorted({getattr(one, key) for one in everything} - {None})
        if seen and (unseen := [name for name in names if name not in seen]):
            terminal.note(f"No disruption has the {key} {', '.join(unseen)}. There are: {', '.join(seen)}.")

    if arguments.json:
        terminal.as_json({"since": since, "disruptions": found, "summary": _by_reason(found)})
        return True
    if found:
        header = ["TIME (UTC)", "CLUSTER", "NODE", "INSTANCE", "REASON", "RESULT", "TOOK", "PODS"]
        terminal.table(map(_row, found), header)
        terminal.say()
    scope = "".join(f", {key} {' or '.join(names)}" for key, names in filters.items())
    for line in _summary(found, f"the last {span(arguments.since)}{scope}"):
        terminal.say(line)
    return True


def _read(log: Log, since: datetime) -> list[Disruption]:
    with ThreadPoolExecutor(4) as threads:
        tried = threads.submit(disruptions.dry_runs, log.search("dry-run", since))
        # Of our lines, only a start and an outcome have this key.
        done = disruptions.acted_on(log.search("capacity_type", since))
        unfinished = [one for one in done if one.result == UNDER_WAY]
        later = threads.map(lambda one: log.of_instance(one.instance, one.time), unfinished)
        for one, lines in zip(unfinished, later, strict=True):
            if disruptions.is_dropped(lines):
                one.result = NO_OUTCOME
        return sorted([*done, *tried.result()], key=lambda one: one.time)


def _row(one: Disruption) -> list[terminal.Cell]:
    took = "" if one.seconds is None else roughly(timedelta(seconds=one.seconds))
    result = terminal.text(one.result, _STYLES.get(one.result, ""))
    return [
        stamp(one.time),
        one.cluster,
        one.node or "",
        one.instance,
        one.reason,
        result,
        took,
        _pods([one]),
    ]


def _pods(found: Sequence[Disruption]) -> str:
    counts: Counter[str] = Counter()
    for one in found:
        counts["evicted"] += one.evicted
        counts["deleted at the deadline"] += len(one.deleted)
        counts["still held"] += len(one.blocked.keys() - set(one.deleted))
        counts.update(map(_would, one.fates))
    return _tally(+counts)


def _would(fate: Line) -> str:
    if fate["fate"] == How.STAYS:
        return "would stay"
    return f"would be {'replaced first' if fate.get('replaced_first') else fate['fate']}"


def _by_reason(found: Sequence[Disruption]) -> dict[str, Counter[str]]:
    reasons = Counter(one.reason for one in found).most_common()
    return {reason: Counter(one.result for one in found if one.reason == reason) for reason, _ in reasons}


def _summary(found: Sequence[Disruption], scope: str) -> Iterator[str]:
    """Plain lines that need no columns, so that they survive a chat's font."""
    yield f"Disruptions in {scope}: {len(found)}"
    for reason, results in _by_reason(found).items():
        yield f"- {reason}: {_tally(results)}"
    if pods := _pods(found):
        yield f"Pods: {pods}"


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} {words}" for words, count in counts.most_common())

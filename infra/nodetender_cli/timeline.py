"""Puts the decision log's lines into few words."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from nodetender_cli.log import Line, time_of
from nodetender_cli.terminal import some

_BALANCERS = {"exclude": "exclude from load balancers", "include": "include in load balancers"}


@dataclass(frozen=True)
class Step:
    """One pass, or a run of passes that all came to the same."""

    time: datetime
    until: datetime
    looks: int  # how many passes; `--json` has always called them so
    why: str
    did: str
    line: Line  # the first


def timeline(lines: Iterable[Line]) -> list[Step]:
    """Of one instance."""
    told = [line for line in lines if line["message"] in ("decision", "outcome")]
    steps = []
    for (why, did), run in groupby(sorted(told, key=time_of), _words):
        same = list(run)
        steps.append(Step(time_of(same[0]), time_of(same[-1]), len(same), why, did, same[0]))
    return steps


def in_short(actions: Sequence[str], blocked: Mapping[str, str]) -> str:
    """Gathers the pods, and leaves out the Node's name and the rewriting of its mark."""
    pods: dict[str, list[str]] = {}
    words = []
    for action in actions:
        verb, is_pod, pod = action.partition(" Pod ")
        if not is_pod:
            words.append(_plainly(action))
        elif verb == "delete" or pod not in blocked:
            pods.setdefault(verb, []).append(pod)
    held = {cause: [pod for pod in blocked if blocked[pod] == cause] for cause in blocked.values()}
    words += [f"{verb} {some(names)}" for verb, names in pods.items()]
    words += [f"{some(names)} held by {cause}" for cause, names in held.items()]
    return "; ".join(word for word in dict.fromkeys(words) if word != "mark")


def _plainly(action: str) -> str:
    action = re.sub(r" Node \S+$", " the Node" if action.startswith("delete") else "", action)
    action = re.sub(r"^send a heartbeat to hook .+", "send a heartbeat", action)
    action = re.sub(r"^label as (\S+) (.+)", r"label \2 as \1", action)
    return re.sub(r"(?<![\w/.-])(exclude|include)(?=,|$)", lambda verb: _BALANCERS[verb[0]], action)


def _words(line: Line) -> tuple[str, str]:
    return "outcome" if line["message"] == "outcome" else line["why"], what_was_done(line)


def what_was_done(line: Line) -> str:
    if line["message"] == "outcome":
        return _outcome(line)
    did = in_short(line.get("actions", ()), line.get("blocked", {}))
    if not did and line.get("actions") and line.get("rule") == "wait":
        did = "note it on the Node"
    if left := line.get("pods_left"):
        did += f"; {some(left)} left for Kubernetes to remove"
    if did and line["outcome"] == "dry-run":
        did = f"{line['mode']}, so only tried: {did}"
    return "; ".join(filter(None, [did, line.get("error")]))


def _outcome(line: Line) -> str:
    counts = (
        (line["evicted"], "{} evicted"),
        (len(line["deleted"]), "{} deleted at the deadline"),
        (len(line["blocked"].keys() - set(line["deleted"])), "{} still held"),
        (max(line.get("seconds_left") or 0, 0), "{} s to spare"),
    )
    tally = ", ".join(words.format(count) for count, words in counts if count)
    return f"{line['result']}: {tally}" if tally else str(line["result"])

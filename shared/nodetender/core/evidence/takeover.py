"""A new machine can register under a dead instance's Node, which keeps the old provider ID.

Such a Node must not be fenced. A dead Node also looks Ready, for most of a minute, so the proof is a kubelet
that reports again after EC2 has said that the instance is off. Only whether its report changes counts. Its
timestamps come from a clock that we cannot trust.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from nodetender.core.evidence.facts import Facts
from nodetender.core.model.kinds import DOWN, OFF, Kind
from nodetender.core.model.mark import LastReport
from nodetender.core.model.notices import Notice

RENEWAL = timedelta(seconds=15)  # a kubelet renews its Lease every ten
TOO_SOON = timedelta(seconds=30)  # after an instance's own event, for another machine to have its Node
DOUBT = timedelta(minutes=2)  # by when Kubernetes has marked a dead Node as not Ready


class Kubelet(Enum):
    SILENT = auto()
    UNPROVEN = auto()  # nothing is added to the Node, and no fence stands
    REPORTING = auto()  # the Node is another machine's now


@dataclass(frozen=True)
class Takeover:
    kubelet: Kubelet = Kubelet.SILENT
    last_report: LastReport | None = None  # for the mark
    known_by: datetime | None = None  # while it is unproven


def takeover_of(reasons: Sequence[Notice], earlier: LastReport | None, facts: Facts) -> Takeover:
    node, lease, now = facts.observed.node, facts.observed.kubelet_lease, facts.now
    off = [reason.time for reason in reasons if reason.kind in OFF]
    if not (off and node):
        return Takeover()
    earlier = _of_this_stop(earlier, facts)
    if not node.ready_since:
        return Takeover(last_report=earlier or LastReport(text="not Ready", silent_by=now))
    # Where the Node has no Lease at all, only its having turned Ready since raises any doubt.
    is_unexplained = not earlier and node.ready_since > max(off) and not _has_just_gone_down(facts)
    if not lease or (is_unexplained and not lease.renewed):
        return _benefit_of_the_doubt(off, earlier, facts)
    text = f"Ready since {node.ready_since.isoformat()}, Lease renewed {lease.renewed or 'never'}"
    return _by_its_reports(
        text, earlier, now, is_plainly_dead=not lease.renewed or _has_just_gone_down(facts)
    )


def reasons_kept(reasons: Sequence[Notice], facts: Facts) -> tuple[Notice, ...]:
    """After a takeover. A stop stays on record, so that the termination to come does not harm the Node."""
    stops = [one for one in (*facts.recorded, *reasons) if one.kind is Kind.STOPPED]
    return (*stops[:1], *(reason for reason in reasons if reason.waiting_hook))


def _of_this_stop(report: LastReport | None, facts: Facts) -> LastReport | None:
    """A report from before a start is of an earlier stop, and the kubelet has rightly reported since."""
    started = facts.observed.restarted
    return None if report and started and started > report.silent_by - RENEWAL else report


def _by_its_reports(
    text: str, earlier: LastReport | None, now: datetime, *, is_plainly_dead: bool
) -> Takeover:
    if earlier and earlier.text != text:
        return Takeover(Kubelet.REPORTING, earlier)
    report = earlier or LastReport(text=text, silent_by=now + RENEWAL)
    if now < report.silent_by and is_plainly_dead:
        report = LastReport(text=text, silent_by=now)
    return Takeover(Kubelet.SILENT if now >= report.silent_by else Kubelet.UNPROVEN, report, report.silent_by)


def _benefit_of_the_doubt(off: Sequence[datetime], earlier: LastReport | None, facts: Facts) -> Takeover:
    """With no Lease to go by, a Node that stays Ready is taken for another machine's."""
    known_by = min([*off, *(one.time for one in facts.recorded if one.kind in OFF)]) + DOUBT
    return Takeover(Kubelet.UNPROVEN if facts.now < known_by else Kubelet.REPORTING, earlier, known_by)


def _has_just_gone_down(facts: Facts) -> bool:
    events = (one for one in (*facts.recorded, *facts.notices) if one.kind in DOWN and one.event_id)
    return any(facts.now - event.time < TOO_SOON for event in events)

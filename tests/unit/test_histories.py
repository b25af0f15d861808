"""The promises, over histories of an instance whose events are dropped, doubled, delayed and shuffled."""

from dataclasses import dataclass
from itertools import cycle

from hypothesis import given
from hypothesis import strategies as st

from nodetender.core.model.actions import Complete, Delete, DeletePod, Evict, Heartbeat, PatchNode
from nodetender.core.model.intent import NEVER
from nodetender.core.model.kinds import DOWN, OFF, UP, Kind
from nodetender.core.model.mark import Addition
from nodetender.core.model.notices import Hook
from nodetender.core.model.objects import EXCLUSION_LABEL, FENCE_TAINT, PAUSED_ANNOTATION, Node
from nodetender.core.model.result import Answer, Status
from tests.unit.builders import (
    DAY,
    MINUTE,
    NOON,
    SECOND,
    a_claim,
    a_deployment,
    a_node,
    a_pod,
    hook,
    maintenance,
    rebalance,
    state_change,
    warning,
)
from tests.unit.examples import EXAMPLES
from tests.unit.world import World

NEWS = ("spot", "hibernate", "reservation", "hook", "rebalance", "reboot")
NEXT = {
    "running": (*NEWS, "stopping", "shutting-down"),
    "stopping": ("stopped",),
    "stopped": ("pending", "shutting-down"),
    "pending": ("running",),
    "shutting-down": ("terminated",),
}
SETTLING = 16 * MINUTE  # longer than any reason below lasts

nodes = st.builds(
    lambda cordoned, taints, labels: a_node(
        spec=({"unschedulable": True} if cordoned else {}) | ({"taints": taints} if taints else {}),
        labels={"team": "shop"} | labels,
    ),
    st.booleans(),
    st.sampled_from(
        [[], [{"key": "gpu", "effect": "NoSchedule"}], [{"key": FENCE_TAINT, "effect": "NoExecute"}]]
    ),
    st.sampled_from([{}, {EXCLUSION_LABEL: ""}]),
)
WEB = a_deployment("web")
setups = st.fixed_dictionaries(
    {
        "node": nodes,
        "claims": st.sampled_from([[], [a_claim()]]),
        "pods": st.just([a_pod("api"), a_pod("bare", owner=None), *WEB["pods"]]),
        "workloads": st.just(WEB["workloads"]),
        "guarded": st.sampled_from([[], ["api"], ["web-0"]]),
        "hibernates": st.booleans(),
        "rebalance": st.sampled_from(["drain", "cordon", "notify"]),
        "delete_at_deadline": st.booleans(),
        "hook_timeout": st.just("2m"),
        "rebalance_hold": st.just("3m"),
        "maintenance_lead_time": st.just("1m"),
    }
)
# What else happens to the cluster, when it begins, and for how many seconds.
upsets = st.lists(
    st.tuples(st.sampled_from(["flap", "pause", "conflicts"]), st.integers(0, 400), st.integers(1, 150)),
    max_size=2,
)
delays = st.sampled_from([0, 1, 4, 30, 110, 200])
deliveries = st.lists(delays, max_size=3)  # none is a lost event, and two are a duplicate


@dataclass(frozen=True)
class Step:
    what: str
    at: int  # seconds after noon


@st.composite
def histories(draw, ending):
    """What really happens to an instance, up to a state that it then stays in."""
    steps, state, at = [], "running", 0
    for choice, pause in draw(st.lists(st.tuples(st.integers(0, 23), delays), min_size=1, max_size=6)):
        options = [one for one in NEXT[state] if one != "shutting-down"] or NEXT[state]
        steps.append(Step(options[choice % len(options)], at := at + pause + 1))
        state = state if steps[-1].what in NEWS else steps[-1].what
    towards = {"running": "shutting-down" if ending == "terminated" else "stopping", "stopped": "pending"}
    while state != ending:
        state = towards.get(state, NEXT[state][0])
        steps.append(Step(state, at := at + draw(delays) + 1))
    return steps


def notice_of(step):
    time = NOON + step.at * SECOND
    match step.what:
        case "spot" | "hibernate" | "reservation":
            return warning(step.what, time)
        case "hook":
            return hook(time, Hook(group="workers", name="nodetender", token=f"token-{step.at}"))
        case "rebalance":
            return rebalance(time)
        case "reboot":
            return maintenance("reboot", time + 2 * MINUTE, time, end=time + 3 * MINUTE)
    return state_change(step.what, time)


def readiness_during(steps):
    """It turned Ready at noon. Kubernetes then takes 50 s to notice a silence, and a start takes 70 s."""
    yield from (Step("silent", 0), Step("ready", 0))
    for step in steps:
        if step.what in OFF:
            yield Step("silent", step.at + 50)
        elif step.what == "running" and not any(
            0 < one.at - step.at <= 70 for one in steps if one.what in OFF
        ):
            yield Step("ready", step.at + 70)


def upset(world, what, begins):
    if what == "flap" and world.instance.state == "running":
        world.node_turns(ready=not begins)
    elif what == "pause":
        world.lease = world.lease.setting(PAUSED_ANNOTATION, "now" if begins else None)
    elif what == "conflicts":
        every_other = cycle([Answer(Status.CONFLICT), None])
        world.trouble = lambda write: next(every_other) if begins and isinstance(write, PatchNode) else None


def live_through(setup, steps, data, after_each=lambda world: None, upsets=upsets, settling=SETTLING):
    world = World(**setup)
    world.pods.starts_in = data.draw(st.sampled_from([5 * SECOND, DAY]))
    moments = [(step.at, False, step) for step in steps]
    moments += [(step.at + delay, True, step) for step in steps for delay in data.draw(deliveries)]
    moments += [(step.at, False, step) for step in readiness_during(steps)]
    for what, at, lasts in data.draw(upsets):
        moments += [(at, False, (what, True)), (at + lasts, False, (what, False))]
    world.kubelet_reports_until = NEVER
    for at, is_event, step in sorted(moments, key=lambda moment: moment[:2]):
        world.wait(NOON + at * SECOND - world.now, sweeping=True)
        if is_event:
            world.tell(notice_of(step))
        elif not isinstance(step, Step):
            upset(world, *step)
        elif step.what in ("ready", "silent"):
            world.node_turns(ready=step.what == "ready")
        elif step.what == "hook":
            world.waiting_hooks = {notice_of(step).hook}
        elif step.what not in NEWS:
            world.becomes(step.what)
            world.waiting_hooks.clear()
            world.kubelet_reports_until = (
                NEVER if step.what == "running" else min(world.kubelet_reports_until, world.now)
            )
        after_each(world)
    world.wait(settling, sweeping=True)
    return world


endings = st.sampled_from(["running", "stopped", "terminated"])


STALE_KINDS = [kind for kind in Kind if kind is not Kind.LAUNCH]  # that one is never a reason


@EXAMPLES
@given(setups, st.lists(st.tuples(st.sampled_from(STALE_KINDS), st.integers(0, 5000), delays), max_size=8))
def test_a_running_instance_with_no_live_reason_is_never_touched(setup, stale):
    world = World(**setup)
    for kind, age, pause in stale:
        if kind in ("retirement", "reboot"):
            notice = maintenance(kind, NOON - 2 * DAY, NOON - 3 * DAY)
        elif kind is Kind.CAPACITY_BLOCK:
            notice = warning(kind, NOON - (180 + age) * SECOND)
        elif kind in NEWS:
            notice = notice_of(Step(kind, -180 - age))
        else:
            notice = state_change(kind, world.now - age * SECOND)
        world.tell(notice)
        world.wait(pause * SECOND, sweeping=True)
    world.wait(3 * MINUTE)

    assert (world.history, world.queue) == ([], [])


@EXAMPLES
@given(setups, endings.flatmap(histories), st.data())
def test_only_an_instance_that_is_off_is_fenced_and_stays_so_and_only_a_terminated_one_is_removed(
    setup, steps, data
):
    world = live_through(setup, steps, data)

    for time, action in world.history:
        past = [step.what for step in steps if NOON + step.at * SECOND <= time]
        # A change of state in the same second may have come after the action.
        earlier = [step.what for step in steps if NOON + step.at * SECOND < time]
        states = {
            next((one for one in some[::-1] if one in (*UP, *DOWN)), "running") for some in (past, earlier)
        }
        if isinstance(action, PatchNode) and Addition.FENCE in action.adds:
            assert states & ({"terminated"} if setup["hibernates"] else {"stopped", "terminated"})
        if isinstance(action, PatchNode) and Addition.CORDON in action.removes:
            assert states - {*OFF}
        if isinstance(action, Delete) and isinstance(action.target, Node):
            assert "terminated" in states
            assert not setup["claims"]
        if isinstance(action, Evict | DeletePod | Delete):
            assert set(past) - {*UP}


@EXAMPLES
@given(setups, histories("running"), st.data())
def test_an_instance_that_lives_on_ends_with_its_node_exactly_as_it_was(setup, steps, data):
    world = live_through(setup, steps, data)

    assert world.node.model_dump(exclude={"conditions"}) == setup["node"].model_dump(exclude={"conditions"})
    assert (world.queue, world.waiting_hooks) == ([], set())
    assert world.released == set()
    assert not world.lease.slots or "claim deleted" in world.shows


@EXAMPLES
@given(setups, st.sampled_from(["stopped", "terminated"]).flatmap(histories), st.data())
def test_the_end_state_does_not_depend_on_how_the_events_arrive(setup, steps, data):
    def end_state(world):
        node = world.node
        return world.shows - {"evicted"}, node and (node.taints, node.mark.added), world.queue

    # Whether the hibernation is known of changes what is safe, so it is known to both.
    setup["hibernates"] |= any(step.what == "hibernate" for step in steps)
    # With no pod left, a Node whose claim is going is Karpenter's to remove, fenced or not.
    setup["pods"] = [*setup["pods"], a_pod("stays", labels={"cluster.x-k8s.io/drain": "skip"})]
    only_the_sweep = World(**setup)
    only_the_sweep.becomes(steps[-1].what)
    only_the_sweep.wait(2 * MINUTE, sweeping=True)

    world = live_through(setup, steps, data)

    if setup["hibernates"] and steps[-1].what == "stopped":
        assert world.shows & {"cordoned", "fenced"} == only_the_sweep.shows & {"cordoned", "fenced"}
    else:
        assert end_state(world) == end_state(only_the_sweep)
    assert world.queue == []


@EXAMPLES
@given(setups, endings.flatmap(histories), st.data())
def test_one_follow_up_at_most_owns_the_requeue_and_starts_and_outcomes_alternate(setup, steps, data):
    def check(world):
        mark = world.node and world.node.mark
        owner = mark and mark.requeue_owner
        carried = [request.mark.requeue_owner for *_, request in world.queue if request.mark]
        assert carried.count(owner) == 1 or not owner
        assert not mark or len(mark.says) <= 130

    world = live_through(
        setup, steps, data, check, upsets.filter(lambda some: all(one[0] != "pause" for one in some))
    )

    starts = [report == "started" for report in world.reports]
    assert starts == [True, False] * (len(starts) // 2)


@EXAMPLES
@given(setups, st.permutations(["spot", "hook", "shutting-down", "terminated"] * 2), st.data())
def test_a_reclaim_in_any_order_has_one_start_one_outcome_and_a_completed_hook(setup, order, data):
    world = World(**setup)
    world.waiting_hooks.add(notice_of(Step("hook", 0)).hook)

    for what in order:
        if what in DOWN and world.instance.state != "terminated":
            world.becomes(what)
        world.tell(notice_of(Step(what, 0)))
        world.wait(data.draw(st.sampled_from([0, 1, 4])) * SECOND)
    world.wait(SETTLING)

    # A live notice replaces a follow-up in the changes queue, which may then find the Node gone and say so.
    overtaken = order[0] == "shutting-down"
    assert world.reports[2:] in ([[], ["gone"]] if overtaken else [[]])
    assert [report == "started" for report in world.reports[:2]] == [True, False]
    assert (len(world.done(Complete)), world.queue) == (1, [])
    assert world.node.has_taint(FENCE_TAINT) if setup["claims"] else world.node is None


@EXAMPLES
@given(setups, endings.flatmap(histories), st.data())
def test_a_dry_run_changes_nothing_and_queues_nothing(setup, steps, data):
    def check(world):
        assert world.queue == []

    world = live_through(setup | {"mode": "dry-run"}, steps, data, check)

    assert (world.history, world.node.mark, world.lease.slots) == ([], None, set())


@EXAMPLES
@given(setups, endings.flatmap(histories), st.data())
def test_a_paused_cluster_only_gets_heartbeats(setup, steps, data):
    world = live_through(setup, steps, data, upsets=st.just([("pause", 0, 600)]), settling=0 * SECOND)

    assert {type(action) for at, action in world.history if at < NOON + 600 * SECOND} <= {Heartbeat}


@EXAMPLES
@given(setups, st.integers(0, 70), st.sampled_from(["joins", "registers again"]), st.booleans(), deliveries)
def test_every_pod_is_told_in_time_whenever_its_node_comes_and_whatever_refuses_its_patches(
    setup, at, how, patches_fail, copies
):
    world = World(**setup | {"delete_at_deadline": True})
    node, world.pods.starts_in = world.node, DAY
    world.node = None if how == "joins" else node
    world.trouble = lambda write: (
        Answer(Status.FAILED, "webhook") if patches_fail and isinstance(write, PatchNode) else None
    )

    for second in range(116):
        for _ in range([0, *copies].count(second)):
            world.tell(warning())
        world.node = node if second == at else world.node
        world.wait(SECOND)

    assert [pod.name for pod in world.pods.here.values() if not pod.deletion] == []
    assert ("claim deleted" in world.shows) is bool(setup["claims"])

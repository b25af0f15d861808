"""Whatever a parser is given, it gives a value or our own error, and `plan` can take any such value."""

import json
from copy import deepcopy
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from nodetender.core.events import Scope, Unreadable, parse
from nodetender.core.model.kinds import STATES, Kind
from nodetender.core.model.mark import ANNOTATION
from nodetender.core.model.objects import instance_id_in
from nodetender.core.model.observed import NoInstance
from nodetender.errors import SettingsError
from nodetender.settings import Settings
from nodetender.settings import file as settings_file
from nodetender.settings import yaml as settings_yaml
from nodetender_local import events
from nodetender_local.identities import REGION
from tests.unit.builders import INSTANCE, NOON, SECOND, a_claim, a_node, a_pod, warning
from tests.unit.examples import EXAMPLES
from tests.unit.world import World

MANY = settings(EXAMPLES, max_examples=EXAMPLES.max_examples * 5)
FORMATS = Path(__file__).with_name("formats")
MARK = json.loads((FORMATS / "mark-1.json").read_text())
FOLLOW_UP = json.loads((FORMATS / "follow-up-1.json").read_text())
SETTINGS = (FORMATS / "settings-1.yaml").read_text()
EVENTS = [
    events.spot_warning(INSTANCE, time=NOON),
    events.reservation_warning(INSTANCE, time=NOON),
    events.state_change(INSTANCE, "stopped", time=NOON),
    events.terminate_hook(INSTANCE, time=NOON),
    events.maintenance(INSTANCE, end=NOON, time=NOON),
]
TIMES = ["2000-01-01T00:00:01Z", "2999-12-31T23:59:59-23:59", "2999-12-31T23:50:00Z", "0001-01-01T00:00:00Z"]
ODD = [*Kind, *TIMES, "Sun, 31 Dec 99999999999 00:00:00 GMT", "P9999999999D", "999999999d", "\ud800", "{}"]
GONE = object()

no_mark = st.sampled_from([{}, {ANNOTATION: "{"}])
values = st.one_of(
    st.just(GONE),
    st.sampled_from(ODD),
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    st.sampled_from([[], {}, [[]], [None], {"": None}]),
)


def places(value, path=()):
    inside = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [place for key, item in inside for place in [(*path, key), *places(item, (*path, key))]]


@st.composite
def damaged(draw, *samples):
    """A sample with a few of its values replaced or removed."""
    whole = deepcopy(draw(st.sampled_from(samples)))
    for _ in range(draw(st.integers(1, 2))):
        *path, last = draw(st.sampled_from(places(whole)))
        part = whole
        for key in path:
            part = part[key]
        if (value := draw(values)) is GONE:
            del part[last]
        else:
            part[last] = deepcopy(value)
    return whole


@st.composite
def worlds(draw, annotations):
    node = a_node(annotations=draw(annotations))
    world = World(
        draw(st.sampled_from([node, node, None])),
        claims=draw(st.sampled_from([[], [a_claim()]])),
        pods=[a_pod("api")],
        guarded=["api"],
    )
    world.becomes(draw(st.sampled_from(STATES)))
    world.instance = draw(st.sampled_from([world.instance, *NoInstance]))
    return world


@MANY
@given(damaged(*EVENTS, FOLLOW_UP, FOLLOW_UP | {"mark": MARK}).map(json.dumps) | st.text(), worlds(no_mark))
def test_a_message_is_unreadable_or_can_be_planned_on(body, world):
    try:
        looks = parse(body, Scope(REGION, frozenset({"nodetender"}))).requests
    except Unreadable as unreadable:
        cause = str(unreadable)
        assert 0 < len(cause) <= 500
        return
    for look in looks:
        if look.instance_id == INSTANCE:
            assert world.deliver(look).why
            world.wait(3 * SECOND)


@MANY
@given(worlds(st.fixed_dictionaries({ANNOTATION: damaged(MARK).map(json.dumps) | st.text()})))
def test_any_mark_can_be_planned_on_and_none_stops_a_live_warning(world):
    world.sweep()
    world.wait(3 * SECOND)

    world.tell(warning(at=world.now))

    assert not world.node or world.node.cordoned


@MANY
@given(st.lists(st.sampled_from(["aws:", "/", "//", INSTANCE, "i-", "0", "\n"]) | st.text(max_size=3)))
def test_a_provider_id_gives_its_whole_last_segment_or_nothing(parts):
    provider_id = "".join(parts)

    assert instance_id_in(provider_id) in (None, provider_id.rpartition("/")[2])


def assert_read_or_refused_in_one_line(read):
    try:
        loaded = read()
    except SettingsError as error:
        line = str(error)
        assert line.isprintable()
    else:
        assert Settings.model_validate_json(loaded.to_json()) == loaded


@MANY
@given(damaged(settings_yaml.parse(SETTINGS)[0]))
def test_settings_are_valid_or_refused_in_one_line(given):
    assert_read_or_refused_in_one_line(lambda: settings_file.validate(given, "settings"))


SYNTAX = [
    *"\n\t :-[]{}&*!|>'\"%#?,\\\0",
    "<<: ",
    "&a ",
    "*a",
    "---\n",
    "%YAML 9.9\n---\n",
    '"\\U99999999"',
    "!!",
]


@EXAMPLES
@given(st.lists(st.tuples(st.integers(0, 300), st.sampled_from(SYNTAX) | st.text(max_size=2)), max_size=4))
@example([(1, "%YAML 9.9\n---\n")] * 2)
def test_a_mistyped_settings_file_is_valid_or_refused_in_one_line(tmp_path_factory, typos):
    text = SETTINGS[: SETTINGS.index("    region:")]
    for at, typo in typos:
        text = text[:at] + typo + text[at:]
    path = tmp_path_factory.getbasetemp() / "mistyped.yaml"
    path.write_text(text)

    assert_read_or_refused_in_one_line(lambda: settings_file.load(path))

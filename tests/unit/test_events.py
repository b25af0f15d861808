"""Each shape in which AWS sends its events."""

import json

import pytest

from nodetender.core.events import MAX_BODY, Scope, Unreadable, parse
from nodetender.core.model.kinds import STATES
from nodetender.core.model.notices import Hook
from nodetender_local import events
from nodetender_local.identities import REGION
from tests.unit.builders import DAY, HOUR, INSTANCE, MINUTE, NOON, an_id

SCOPE = Scope(REGION, frozenset({"nodetender", "listed"}))


def notices(event):
    return {look.instance_id: look.notices[0] for look in parse(json.dumps(event), SCOPE).requests}


def without(event, *keys):
    return event | {"detail": {key: value for key, value in event["detail"].items() if key not in keys}}


@pytest.mark.parametrize("state", STATES)
def test_a_state_change_gives_its_state_time_and_id(state):
    event = events.state_change(INSTANCE, state, time=NOON)

    notice = notices(event)[INSTANCE]

    assert (notice.kind, notice.time, notice.event_id) == (state, NOON, event["id"])


@pytest.mark.parametrize(("action", "kind"), [("terminate", "spot"), ("stop", "spot"), ("hibernate",) * 2])
def test_a_spot_warnings_deadline_counts_from_the_events_time(action, kind):
    notice = notices(events.spot_warning(INSTANCE, action, time=NOON))[INSTANCE]

    assert (notice.kind, notice.deadline) == (kind, NOON + 2 * MINUTE)


def test_a_reservation_warnings_deadline_is_the_time_given_or_two_minutes():
    event = events.reservation_warning(INSTANCE, NOON + MINUTE, time=NOON)

    assert notices(event)[INSTANCE].deadline == NOON + MINUTE
    assert notices(without(event, "instance-termination-time"))[INSTANCE].deadline == NOON + 2 * MINUTE


@pytest.mark.parametrize("resources", ["arn:aws:ec2:us-east-1a:instance/i-0a1b2c3d", [], None])
def test_ids_come_from_the_detail_and_unknown_keys_are_accepted(resources):
    event = events.rebalance(INSTANCE) | {"resources": resources, "new": 1}
    event["detail"]["new"] = 1

    assert {id: notice.kind for id, notice in notices(event).items()} == {INSTANCE: "rebalance"}


@pytest.mark.parametrize("name", ["nodetender", "listed"])
@pytest.mark.parametrize("destination", ["EC2", "WarmPool"])
def test_our_terminate_hook_gives_what_is_needed_to_answer_it(name, destination):
    event = events.terminate_hook(INSTANCE, "workers", name, token="t", destination=destination)

    expected = Hook(group="workers", name=name, token="t", to_warm_pool=destination == "WarmPool")
    assert notices(event)[INSTANCE].hook == expected


def test_a_hook_may_lack_its_origin_and_destination():
    event = without(events.terminate_hook(INSTANCE), "Origin", "Destination")

    assert not notices(event)[INSTANCE].hook.to_warm_pool


def test_a_launch_returns_an_instance_to_service_unless_it_only_warms_it():
    event = events.launch_successful(INSTANCE)
    assert notices(event)[INSTANCE].kind == "in-service"

    event["detail"]["Destination"] = "WarmPool"
    assert notices(event) == {}


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("INSTANCE_RETIREMENT_SCHEDULED", "retirement"),
        ("INSTANCE_RETIREMENT_EXPEDITED", "retirement"),
        ("PERSISTENT_INSTANCE_RETIREMENT_SCHEDULED", "retirement"),
        ("PERSISTENT_INSTANCE_RETIREMENT_EXPEDITED", "retirement"),
        ("INSTANCE_STOP_SCHEDULED", "retirement"),
        ("INSTANCE_TERMINATION_SCHEDULED", "retirement"),
        ("INSTANCE_REBOOT_MAINTENANCE_SCHEDULED", "reboot"),
        ("INSTANCE_REBOOT_FLEXIBLE_MAINTENANCE_SCHEDULED", "reboot"),
        ("SYSTEM_REBOOT_MAINTENANCE_SCHEDULED", "reboot"),
        ("INSTANCE_POWER_MAINTENANCE_SCHEDULED", "reboot"),
        ("PERSISTENT_INSTANCE_POWER_MAINTENANCE_SCHEDULED", "reboot"),
        ("INSTANCE_NETWORK_MAINTENANCE_SCHEDULED", "reboot"),
    ],
)
def test_maintenance_is_known_by_its_code_and_dates(code, kind):
    event = events.maintenance(INSTANCE, code=f"AWS_EC2_{code}", start=NOON, end=NOON + HOUR, status="open")

    notice = notices(event)[INSTANCE]

    assert (notice.kind, notice.deadline, notice.end, notice.over) == (kind, NOON, NOON + HOUR, False)


@pytest.mark.parametrize(
    "start", ["Sat, 5 Jan 2030 12:00:00 GMT", "Mon, 05 Jan 2030 12:00:00 GMT", "2030-01-05T12:00:00Z"]
)
def test_a_health_date_may_have_one_digit_or_the_wrong_weekday(start):
    event = events.maintenance(INSTANCE, detail={"startTime": start})

    assert notices(event)[INSTANCE].deadline == NOON - 10 * DAY


def test_each_entity_of_a_health_event_is_read_by_itself():
    entities = [
        {"entityValue": an_id(1)},
        {"entityValue": f"arn:aws:ec2:{REGION}:111122223333:instance/{an_id(2)}", "status": "PENDING"},
        {"entityValue": an_id(3), "status": "RESOLVED"},
        *({"entityValue": other} for other in ("h-0a1b2c3d", "cr-0a1b2c3d", "vol-0a1b2c3d", "AWS_ACCOUNT")),
    ]

    found = notices(events.maintenance(detail={"affectedEntities": entities, "page": "2", "totalPages": "3"}))

    assert {id: notice.over for id, notice in found.items()} == {
        an_id(1): False,
        an_id(2): False,
        an_id(3): True,
    }


def test_a_closed_health_event_is_an_update_that_ends_its_maintenance():
    opened = notices(events.maintenance(INSTANCE))[INSTANCE]
    closed = notices(events.maintenance(INSTANCE, detail={"statusCode": "closed"}))[INSTANCE]

    assert (closed.subject, closed.over) == (opened.subject, True)


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("RETIREMENT", "retirement"),
        ("ACCESSREVOKED_RETIREMENT", "retirement"),
        ("POWER_MAINTENANCE", "reboot"),
        ("NETWORK_MAINTENANCE", "reboot"),
    ],
)
def test_a_dedicated_hosts_maintenance_counts_for_the_instances_that_it_names(code, kind):
    event = events.maintenance(
        "h-0123456789abcdef0", INSTANCE, code=f"AWS_EC2_DEDICATED_HOST_{code}_SCHEDULED"
    )

    assert {id: notice.kind for id, notice in notices(event).items()} == {INSTANCE: kind}


@pytest.mark.parametrize("spelling", ["Capacity Block", "Capacity Block Reservation"])
def test_a_capacity_blocks_warning_gives_its_reservation_whatever_its_end_date_looks_like(spelling):
    event = events.capacity_block_warning("cr-0aaaabbbbccccdddd") | {
        "detail-type": f"{spelling} Expiration Warning"
    }
    event["detail"]["end-date"] = "Saturday"

    assert parse(json.dumps(event), SCOPE).capacity_block == "cr-0aaaabbbbccccdddd"


def test_an_older_health_event_lacks_several_keys():
    keys = ("statusCode", "eventRegion", "page", "totalPages", "backupEvent", "lastUpdatedTime")

    assert notices(without(events.maintenance(INSTANCE), *keys))[INSTANCE].kind == "retirement"


@pytest.mark.parametrize(
    ("event", "counted_as"),
    [
        (events.terminate_hook(INSTANCE, hook="somebody-elses"), "hook"),
        (events.launch_hook(INSTANCE, hook="nodetender"), "launch"),
        (events.zonal_shift(), "other"),
        (events.scheduled(), "heartbeat"),
        (
            events.maintenance("h-0123456789abcdef0", code="AWS_EC2_DEDICATED_HOST_RETIREMENT_SCHEDULED"),
            "health",
        ),
        (events.maintenance(INSTANCE, code="AWS_EC2_SOMETHING_NEW"), "health"),
        (events.maintenance(INSTANCE, detail={"service": "RDS"}), "health"),
        (events.maintenance(INSTANCE, detail={"eventTypeCategory": "issue"}), "health"),
        (events.maintenance(INSTANCE, detail={"eventRegion": "ap-south-1", "backupEvent": "true"}), "health"),
        (without(events.maintenance(INSTANCE), "affectedEntities"), "health"),
    ],
)
def test_a_well_formed_event_that_we_do_not_act_on_is_counted(event, counted_as):
    parsed = parse(json.dumps(event), SCOPE)

    assert (parsed.kind, parsed.requests) == (counted_as, ())


HOOK_WITHOUT_ENVELOPE = json.dumps(
    events.terminate_hook(INSTANCE)["detail"] | {"Service": "AWS Auto Scaling"}
)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("", "Invalid JSON"),
        ("hello", "Invalid JSON"),
        ("[]", "should be an object"),
        ('{"hello": 1}', "source"),
        (HOOK_WITHOUT_ENVELOPE, "source"),
        (json.dumps({"Type": "Notification", "Message": HOOK_WITHOUT_ENVELOPE}), "source"),
        (json.dumps({"Event": "autoscaling:TEST_NOTIFICATION"}), "source"),
        (json.dumps(events.spot_warning("i-*")), "instance-id"),
        (json.dumps(events.capacity_block_warning("cr-*")), "capacity-reservation-id"),
        (json.dumps(events.state_change(INSTANCE, "asleep")), "state"),
        (json.dumps(events.spot_warning(INSTANCE) | {"time": "2030-01-15T12:00:00"}), "time"),
        (json.dumps(events.maintenance(INSTANCE, detail={"startTime": "soon"})), "startTime"),
        ('{"a":' * 100_000, "recursion limit"),
        (" " * MAX_BODY + "{}", "larger than 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unreadable_message_is_refused_with_its_cause(body, cause):
    with pytest.raises(Unreadable, match=cause):
        parse(body, SCOPE)

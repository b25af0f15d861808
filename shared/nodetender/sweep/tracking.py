"""Keeps the state-change rules naming our instances. The sweep is their one writer."""

import json
from collections.abc import Sequence, Set
from typing import Any

from nodetender.aws.clients import Aws, calling
from nodetender.core.model.objects import instance_id_in
from nodetender.core.shards import Shard, shard
from nodetender.deployment import only_from, state_change_pattern


def track(aws: Aws, rule_names: Sequence[str], ids: Set[str], *, complete: bool) -> bool:
    """Whether the ids fit. If not, the first rule matches every instance."""
    events = aws.client("events")
    with calling("update the state-change rules"):
        rules = [events.describe_rule(Name=name) for name in rule_names]
        current = [_matched_by(rule) for rule in rules]
        wanted = shard(ids, current, complete=complete)
        # A rule that is to match everything is written first, and one that did is narrowed last.
        order = sorted(range(len(rules)), key=lambda at: (wanted[at] is not None, current[at] is None))
        for at in order:
            rule = rules[at]
            region, account = rule["Arn"].split(":")[3:5]
            pattern = only_from(account, region, state_change_pattern(wanted[at]))
            state = "DISABLED" if wanted[at] == frozenset() else "ENABLED"
            if (_pattern_of(rule), rule["State"]) != (pattern, state):
                events.put_rule(
                    Name=rule["Name"],
                    EventPattern=json.dumps(pattern, separators=(",", ":")),
                    State=state,
                    Description=rule.get("Description", ""),
                )
    return None not in wanted


def _pattern_of(rule: dict[str, Any]) -> Any:
    return json.loads(rule.get("EventPattern") or "{}")


def _matched_by(rule: dict[str, Any]) -> Shard:
    pattern = _pattern_of(rule)
    if "detail" not in pattern and rule["State"] == "ENABLED":
        return None
    named = pattern.get("detail", {}).get("instance-id", ())
    return frozenset(id for id in named if isinstance(id, str) and instance_id_in(id) == id)

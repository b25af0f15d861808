"""What users may choose about a Node's treatment, and which choice applies to which Node."""

import re
from collections.abc import Mapping
from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    WithJsonSchema,
    model_validator,
)

MOST_SLOTS = 999  # each is an annotation, and the Lease holds 256 KiB of them
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _duration(value: Any) -> Any:
    """Reads `90s` and `1h30m` as Kubernetes tools write them. Pydantic reads the ISO 8601 form."""
    if not isinstance(value, str) or value.startswith("P"):
        return value
    text = value.lower().replace(" ", "")
    # A bare number could as well mean minutes as seconds.
    if len(text) > 40 or not re.fullmatch(r"0|(\d{1,9}(\.\d+)?[smhd])+", text):
        raise ValueError("should be a duration with its unit, such as 90s, 15m or 1h30m")
    return sum(float(count) * _UNIT_SECONDS[unit] for count, unit in re.findall(r"([\d.]+)([smhd])", text))


def _word(value: Any) -> Any:
    return re.sub("[ _]", "-", value.strip().lower()) if isinstance(value, str) else value


def _budget(value: Any) -> str:
    text = str(value).replace(" ", "")
    if not re.fullmatch(r"([1-9]\d?|100)%|[1-9]\d{0,2}", text):
        raise ValueError("should be a share from 1% to 100%, or a number of nodes from 1 to 999")
    return text


def like(pattern: str, example: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"should look like {example}")
        return value

    return AfterValidator(check)


# What Kubernetes would refuse as a label could never match, and its override would silently not apply.
_LABEL = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
LabelKey = Annotated[str, like(rf"([a-z0-9.-]{{1,253}}/)?{_LABEL}", "a label's key: example.com/team")]
LabelValue = Annotated[str, like(f"({_LABEL})?", "one label's value: web")]
Duration = Annotated[
    timedelta,
    Field(ge=timedelta(0)),
    BeforeValidator(_duration),
    WithJsonSchema({"anyOf": [{"type": "string"}, {"const": 0}], "examples": ["90s", "15m", "1h30m"]}),
]
# For the two values that people copy from AWS, where a hook's timeout and a target's delay are in seconds.
DurationOrSeconds = Annotated[
    Duration,
    BeforeValidator(lambda value: f"{value}s" if str(value).isdecimal() else value),
    WithJsonSchema({"type": ["string", "integer"], "examples": [300, "15m"]}),
]


def plain_key(key: object) -> str:
    """`hook_timeout`, `hook-timeout` and `hookTimeout` are one key."""
    return re.sub("[-_]", "", str(key).lower())


class Section(BaseModel):
    # Keys are read in any letter case. A section or list may be empty, but a plain value may not: an empty
    # `mode:` is more likely a template's failure than a wish for the default.
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        # Nothing is raised here, so that every field still gets to tell its own fault.
        spelled = {plain_key(name): name for name in cls.model_fields}
        tidy = {}
        for key, value in given.items():
            name = spelled.get(plain_key(key), key)
            is_taken = name in tidy or name in given
            tidy[key if is_taken else name] = value  # a second spelling stays, and is refused as unknown
        may_be_empty = {
            name
            for name, field in cls.model_fields.items()
            if field.is_required() or isinstance(field.default, Section | tuple | None)
        }
        return {name: value for name, value in tidy.items() if value is not None or name not in may_be_empty}


class Mode(StrEnum):
    ACT = "act"
    DRY_RUN = "dry-run"
    IGNORE = "ignore"


class Response(StrEnum):
    """To a notice after which the instance may well live on."""

    NOTIFY = "notify"
    CORDON = "cordon"
    DRAIN = "drain"


class Policy(Section):
    mode: Annotated[Mode, BeforeValidator(_word)] = Field(
        Mode.ACT, description="Act, only say what would be done, or leave alone."
    )
    delete_at_deadline: bool = Field(
        True,
        description="Delete pods that a PDB still holds when the instance is about to die.",
    )
    replace_first: bool = Field(True, description="Start a Deployment's new pod before evicting the old one.")
    hook_timeout: DurationOrSeconds = Field(
        timedelta(hours=1), le=timedelta(hours=48), description="How long a terminate hook waits for a drain."
    )
    load_balancer_wait: DurationOrSeconds = Field(
        timedelta(seconds=30),
        le=timedelta(hours=1),
        description="How long a terminate hook waits after the Node is excluded from load balancers.",
    )
    maintenance_lead_time: Duration = Field(
        timedelta(hours=1), le=timedelta(days=30), description="How long before a reboot or outage to drain."
    )
    impaired: Annotated[Response, BeforeValidator(_word)] = Field(
        Response.CORDON, description="What a status check does that has failed for two minutes."
    )
    replace_drained: bool = Field(
        False,
        description="Have Auto Scaling replace an instance once it is drained for maintenance or a check.",
    )
    rebalance: Annotated[Response, BeforeValidator(_word)] = Field(
        Response.NOTIFY, description="What a rebalance recommendation does."
    )
    rebalance_hold: Duration = Field(
        timedelta(minutes=30), le=timedelta(days=7), description="When a rebalance cordon or drain is undone."
    )
    rebalance_min_age: Duration = Field(
        timedelta(minutes=15), le=timedelta(days=7), description="Younger Nodes are not drained to rebalance."
    )
    budget: Annotated[str, BeforeValidator(_budget), WithJsonSchema({"type": ["string", "integer"]})] = Field(
        "10%", description="How many of a cluster's Nodes voluntary work may take at a time."
    )

    def under(self, other: "Policy") -> "Policy":
        """This policy with whatever `other` spells out laid over it."""
        return self.model_copy(update={name: getattr(other, name) for name in other.model_fields_set})

    def slots(self, nodes: int) -> int:
        if self.budget.endswith("%"):
            return min(max(1, nodes * int(self.budget[:-1]) // 100), MOST_SLOTS)
        return int(self.budget)


class Override(Section):
    match: dict[LabelKey, LabelValue] = Field(
        min_length=1, max_length=50, description="Labels that a Node or NodeClaim must all have."
    )
    policy: Policy = Field(description="What differs for them from the cluster's policy.")

    @model_validator(mode="after")
    def _no_budget(self) -> Self:
        if "budget" in self.policy.model_fields_set:
            raise ValueError("budget holds for a whole cluster, so an override cannot set it")
        return self

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(labels.get(key) == value for key, value in self.match.items())

"""Dummy AWS credentials: whose they are, and what they may do."""

import os
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

ACCOUNT = "123456789012"
REGION = "us-east-1"

Statement = dict[str, Any]  # of an IAM policy

_EVALUATED_KEYS = ("aws:ResourceTag/", "arc-zonal-shift:ResourceIdentifier")


@dataclass(frozen=True)
class Identity:
    arn: str  # of the user or role
    statements: list[Statement]
    access_key: str = field(default_factory=lambda: f"LOCAL{secrets.token_hex(8)[:15].upper()}")
    secret_key: str = field(default_factory=lambda: secrets.token_hex(20))
    session_token: str | None = field(default_factory=lambda: secrets.token_urlsafe(60))

    def may(self, action: str, resource: str | None = None, keys: Mapping[str, str] | None = None) -> bool:
        """Without a `resource`, resources are not evaluated. Of conditions, only `_EVALUATED_KEYS` are."""
        effects = {
            statement["Effect"]
            for statement in self.statements
            if any(fnmatchcase(action.lower(), pattern.lower()) for pattern in _listed(statement["Action"]))
            and (not resource or any(fnmatchcase(resource, arn) for arn in _listed(statement["Resource"])))
            and _conditions_hold(statement, keys or {})
        }
        return effects == {"Allow"}

    def environment(self, endpoint: str, region: str = REGION) -> dict[str, str]:
        """Makes an AWS SDK use these credentials at this endpoint, and look for no others."""
        return {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_REGION": region,
            "AWS_DEFAULT_REGION": region,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
        } | ({"AWS_SESSION_TOKEN": self.session_token} if self.session_token else {})


def allow(action: str, resource: str = "*") -> Statement:
    return {"Effect": "Allow", "Action": action, "Resource": resource}


OPERATOR = Identity(
    f"arn:aws:iam::{ACCOUNT}:user/operator", [allow("*")], "LOCALOPERATOR0000000", "dummy", None
)


class Identities(dict[str, Identity]):
    """Everyone who has credentials, by access key."""

    def __init__(self) -> None:
        super().__init__({OPERATOR.access_key: OPERATOR})

    def issue(self, role_arn: str, statements: Iterable[Statement] = ()) -> Identity:
        identity = Identity(role_arn, list(statements))
        self[identity.access_key] = identity
        return identity


def _conditions_hold(statement: Statement, keys: Mapping[str, str]) -> bool:
    return all(
        key in keys and any(matches(keys[key], value) for value in _listed(values))
        for operator, matches in (("StringEquals", str.__eq__), ("StringLike", fnmatchcase))
        for key, values in statement.get("Condition", {}).get(operator, {}).items()
        if key.startswith(_EVALUATED_KEYS)
    )


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value

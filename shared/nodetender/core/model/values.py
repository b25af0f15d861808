"""The base of our frozen models, and the plain types that they are built from."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints

ROUNDING = timedelta(seconds=1)  # AWS and Kubernetes give times in whole seconds
INSTANCE_ID = r"i-(?:[0-9a-f]{17}|[0-9a-f]{8})"

# Checked strictly, because EC2 filters would take `*` and `?` for wildcards.
InstanceId = Annotated[str, StringConstraints(pattern=f"^{INSTANCE_ID}$")]
# Bounded, so that adding a duration can never overflow.
Time = Annotated[
    AwareDatetime, Field(gt=datetime(2000, 1, 1, tzinfo=UTC), lt=datetime(3000, 1, 1, tzinfo=UTC))
]
Text = Annotated[str, StringConstraints(max_length=1600)]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


def earliest(*times: datetime | None) -> datetime | None:
    return min(filter(None, times), default=None)

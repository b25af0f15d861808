"""An API server's answer, and who in the cluster it comes from."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

# The API server's own words. An admission webhook or policy chooses only what follows them, and the status.
_BY_ADMISSION = re.compile(r"(admission webhook \"|ValidatingAdmissionPolicy ').* denied (the )?request")
_BY_RBAC = re.compile(r' is forbidden: User ".*" cannot ')


@dataclass(frozen=True)
class Reply:
    status: int
    data: bytes
    retry_after: str = ""  # the header

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @cached_property
    def problem(self) -> dict[str, Any]:
        """The API server's Status. A proxy's error page, or a path that is not served, gives none."""
        try:
            status = json.loads(self.data)
        except ValueError:
            return {}
        return status if isinstance(status, dict) and status.get("kind") == "Status" else {}

    @property
    def message(self) -> str:
        return _printable(self.problem.get("message") or self.data[:200].decode(errors="replace"))

    def cause(self, reason: str) -> str | None:
        causes = (self.problem.get("details") or {}).get("causes") or ()
        found = (cause.get("message", "") for cause in causes if cause.get("reason") == reason)
        return next(map(_printable, found), None)

    @property
    def is_denial(self) -> bool:
        """Admission refused this one call. It picks any status, so even a 404 or a 401 means no more."""
        return not self.ok and bool(_BY_ADMISSION.search(self.message))

    @property
    def is_unauthenticated(self) -> bool:
        return self.status == 401 and not self.is_denial

    @property
    def lacks_a_right(self) -> bool:
        return self.status == 403 and not self.is_denial and bool(_BY_RBAC.search(self.message))

    @property
    def is_stale(self) -> bool:
        """The object is gone, or is not the one that the call's precondition names."""
        return self.status in (404, 409) and bool(self.problem) and not self.is_denial

    @property
    def asks_to_wait_seconds(self) -> int:
        """Zero unless the server is shedding load. A PDB or a webhook also answers 429, about one pod."""
        if self.status != 429 or self.is_denial or self.cause("DisruptionBudget") is not None:
            return 0
        return max(1, int(self.retry_after)) if self.retry_after.isdecimal() else 1


def _printable(text: object) -> str:
    """Others write this text, and it goes on to terminals, and to SQS and SNS, which refuse NUL or U+FFFF."""
    return "".join(char if char.isprintable() else " " for char in str(text)[:500]).strip()

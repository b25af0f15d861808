"""Words what is wrong with settings: each fault's key, its cause, and what was probably meant."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from nodetender.core.model.policy import Section, plain_key
from nodetender.errors import SettingsError
from nodetender.settings.model import Settings

Location = tuple[int | str, ...]

NOT_A_SECTION = "should be keys and values"
_CAUSES = {
    "missing": "is required",
    "model_type": NOT_A_SECTION,
    "dict_type": NOT_A_SECTION,
    "tuple_type": "should be a list",
    "string_type": "should be text",
    "bool_parsing": "should be true or false",
    "too_short": "should not be empty",
    "too_long": "should have at most {max_length} entries",
}


@dataclass(frozen=True)
class Fault:
    key: str  # empty for a fault of the file as a whole
    cause: str

    def line(self, source: object) -> str:
        text = ": ".join(str(part)[:300] for part in (source, self.key, self.cause) if part)
        return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


class InvalidSettings(SettingsError):
    """Its text gives the first fault only."""

    def __init__(self, source: object, *faults: Fault) -> None:
        more = f" ({len(faults) - 1} more: run `nodetender validate`)" if faults[1:] else ""
        super().__init__(faults[0].line(source) + more)
        self.source, self.faults = str(source), faults


def faults_in(invalid: ValidationError) -> list[Fault]:
    """Unknown keys come first, and what merely follows from another fault is left out."""
    errors = sorted(invalid.errors(include_url=False), key=lambda error: error["type"] != "extra_forbidden")
    # A misspelt key also makes its right spelling missing, and a list of bad entries counts as empty.
    misspelt = {(*one["loc"][:-1], _meant(one["loc"])) for one in errors if one["type"] == "extra_forbidden"}
    parents = {one["loc"][:length] for one in errors for length in range(len(one["loc"]))}
    return [
        Fault(_key(error["loc"]), _cause(error))
        for error in errors
        if not (error["type"] == "missing" and error["loc"] in misspelt)
        if not (error["type"] == "too_short" and error["loc"] in parents)
    ]


def _key(location: Location) -> str:
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
    return key.removesuffix(".[key]").removeprefix(".")


def _cause(error: ErrorDetails) -> str:
    kind, context = error["type"], error.get("ctx", {})
    if kind == "extra_forbidden":
        return _unknown_key(error["loc"])
    if error["input"] is None:
        return "has no value"
    if kind in _CAUSES:
        return _CAUSES[kind].format_map(context)
    cause = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if kind == "enum" and (meant := _closest(error["input"], re.findall("'(.+?)'", context["expected"]))):
        return f"{cause}. Did you mean {meant}?"
    return cause


def _unknown_key(location: Location) -> str:
    section, key, meant = _section_at(location[:-1]), plain_key(location[-1]), _meant(location)
    if meant and plain_key(meant) == key:
        return f"the key {meant} is given twice"
    # As after a slip in the indentation.
    for name, inner in _sections_in(section):
        if key in map(plain_key, inner.model_fields):
            return f"unknown key here. Did you mean to put it under {name}?"
    if key in map(plain_key, Settings.model_fields):
        return "unknown key here. Did you mean to put it at the top level?"
    return f"unknown key. Did you mean {meant}?" if meant else "unknown key"


def _meant(location: Location) -> str | None:
    return _closest(location[-1], list(_section_at(location[:-1]).model_fields))


def _closest(given: object, choices: Sequence[str]) -> str | None:
    spelled = {plain_key(choice): choice for choice in choices}
    return next((spelled[one] for one in get_close_matches(plain_key(given)[:100], spelled, 1)), None)


def _section_at(location: Location) -> type[Section]:
    section: type[Section] = Settings
    for part in location:
        section = dict(_sections_in(section)).get(str(part), section)  # a list's index changes nothing
    return section


def _sections_in(section: type[Section]) -> Iterator[tuple[str, Any]]:
    """Its keys that hold a section or a list of them, the former first."""
    for in_list in (False, True):
        for name, field in section.model_fields.items():
            for kind in get_args(field.annotation) if in_list else [field.annotation]:
                if isinstance(kind, type) and issubclass(kind, Section):
                    yield name, kind

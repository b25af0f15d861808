"""YAML as settings need it, which no stock loader gives.

Scalars stay text for the model to read, so a label `1.10` does not become `1.1`. A repeated key is an error,
also beside a merge key. The limits are checked while reading, with aliases counted as what they stand for.
"""

import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

MAX_VALUES = 50_000
MAX_DEPTH = 20

_NULLS = ("", "~", "null", "Null", "NULL")


class Malformed(Exception):
    def __init__(self, lines_before: int, cause: str) -> None:
        super().__init__(f"line {lines_before + 1}: {cause}")


def parse(text: str) -> Any:
    # How deep a tab indents depends on the editor, and depth decides which cluster a policy is for.
    if tab := re.search(r"^ *\t[ \t]*[^\s#]", text, re.MULTILINE):
        raise Malformed(text.count("\n", 0, tab.start()), "is indented with a tab; use spaces")
    text = re.sub("[\t\N{NO-BREAK SPACE}]", " ", text)  # as pasted from a web page
    try:
        return _Reader(YAML(typ="safe", pure=True).parse(text)).document()
    except MarkedYAMLError as error:
        raise Malformed(error.problem_mark.line, str(error.problem)) from None
    except ReaderError as error:
        raise Malformed(text.count("\n", 0, error.position), "holds a character that is not text") from None
    except (AssertionError, ValueError, OverflowError):  # an unknown %YAML version, or a bad escape
        raise Malformed(0, "the file is not YAML") from None


class _Reader:
    def __init__(self, stream: Iterator[Any]) -> None:
        self._stream = stream
        self._anchors: dict[str, tuple[Any, int]] = {}  # a value, and how many values it holds
        self._count = 0

    def document(self) -> Any:
        found = None
        for event in self._stream:
            if isinstance(event, events.NodeEvent) and (value := self._value(event, 0)) is not None:
                if found is not None:
                    raise _at(event, "begins a second document; the settings are one")
                found = value
        return found

    def _value(self, event: Any, depth: int) -> Any:
        before = self._count
        if depth > MAX_DEPTH:
            raise _at(event, f"is nested more than {MAX_DEPTH} deep")
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise _at(event, f"no anchor &{event.anchor} comes before this alias")
            value, count = self._anchors[event.anchor]
            self._tally(event, count)
            return value
        if event.tag and not str(event.tag).startswith("tag:yaml.org,2002:"):
            raise _at(event, f"the tag {event.tag} is not supported")
        self._tally(event, 1 + len(getattr(event, "value", "")) // 100)  # long text counts for more
        if isinstance(event, events.MappingStartEvent):
            value = self._mapping(event, depth + 1)
        elif isinstance(event, events.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._members()]
        else:
            value = None if not event.style and event.value in _NULLS else event.value
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - before
        return value

    def _mapping(self, start: Any, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self._members():
            key = self._value(event, depth)
            if not isinstance(key, str):
                raise _at(event, "a key should be text")
            if key in own:
                raise _at(event, f"the key {key} is given twice")
            own[key] = value = self._value(next(self._stream), depth)
            for other in (value if isinstance(value, list) else [value]) if key == "<<" else ():
                if not isinstance(other, dict):
                    raise _at(event, "<< should be followed by keys and values")
                merged = other | merged
        own.pop("<<", None)
        # A merge is shallow: a policy written here replaces the merged one whole, which could end a dry run.
        for key in merged.keys() & own.keys():
            if _sets_mode(merged[key]) and not _sets_mode(own[key]):
                raise _at(start, f"{key} replaces the merged {key}, so it must repeat its mode")
        return merged | own

    def _members(self) -> Iterator[Any]:
        while not isinstance(event := next(self._stream), events.CollectionEndEvent):
            yield event

    def _tally(self, event: Any, count: int) -> None:
        self._count += count
        if self._count > MAX_VALUES:
            raise _at(event, f"brings the file to more than {MAX_VALUES:,} values")


def _sets_mode(section: Any) -> bool:
    return isinstance(section, dict) and any(key.lower() == "mode" for key in section)


def _at(event: Any, cause: str) -> Malformed:
    return Malformed(event.start_mark.line, cause)

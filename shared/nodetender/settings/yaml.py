"""The library's base loader, which keeps every scalar as text, so that a label `1.10` is not `1.1`.

That loader knows no empty value and no merge key, and sets no limit on size, so those are added here. The
loaders that do know merge keys miss a key that is repeated beside one.
"""

import re
from typing import Any

from ruamel.yaml import YAML, AliasEvent, ScalarEvent
from ruamel.yaml.composer import Composer, MaxDepthExceededError
from ruamel.yaml.constructor import BaseConstructor
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

MAX_VALUES = 50_000
MAX_DEPTH = 20


class Malformed(Exception):
    def __init__(self, lines_before: int, cause: str) -> None:
        super().__init__(f"line {lines_before + 1}: {cause}")


def parse(text: str) -> tuple[Any, list[Malformed]]:
    """The settings, and the faults that did not stop the reading. One that does is raised."""
    # How deep a tab indents depends on the editor, and depth decides which cluster a policy is for.
    if tab := re.search(r"^ *\t[ \t]*[^\s#]", text, re.MULTILINE):
        raise Malformed(text.count("\n", 0, tab.start()), "is indented with a tab; use spaces")
    text = re.sub("[\t\N{NO-BREAK SPACE}]", " ", text)  # as pasted from a web page
    yaml = YAML(typ="base", pure=True)
    yaml.Composer = _CountingComposer  # type: ignore[assignment]
    yaml.max_depth = MAX_DEPTH + 1
    values = _Constructor(yaml)
    try:
        documents = [node for node in yaml.compose_all(text) if values.construct_object(node) is not None]
    except MaxDepthExceededError as error:
        raise Malformed(error.problem_mark.line, f"is nested more than {MAX_DEPTH} deep") from None
    except MarkedYAMLError as error:
        raise Malformed(error.problem_mark.line, str(error.problem)) from None
    except ReaderError as error:
        raise Malformed(text.count("\n", 0, error.position), "holds a character that is not text") from None
    except (AssertionError, KeyError, ValueError, OverflowError):  # an unknown %YAML version, or a bad escape
        raise Malformed(0, "the file is not YAML") from None
    values.faults += [_at(node, "begins a second document; the settings are one") for node in documents[1:2]]
    return values.construct_object(documents[0]) if documents else None, values.faults


class _CountingComposer(Composer):
    """Counts as it reads, to refuse quickly. An alias counts as all that it stands for."""

    def __init__(self, loader: YAML) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False
        self._count = 0
        self._sizes: dict[Any, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, before = self.parser.peek_event(), self._count
        node = super().compose_node(parent, index)
        if (tag := getattr(event, "tag", None)) and not str(tag).startswith("tag:yaml.org,2002:"):
            raise _at(event, f"the tag {tag} is not supported")
        if not isinstance(event, AliasEvent):
            self._count += 1 + (len(event.value) // 100 if isinstance(event, ScalarEvent) else 0)
            self._sizes[node] = self._count - before
        elif node in self._sizes:
            self._count += self._sizes[node]
        else:
            raise _at(event, f"the alias *{event.anchor} is inside its own anchor")
        if self._count > MAX_VALUES:
            raise _at(event, f"brings the file to more than {MAX_VALUES:,} values")
        return node


class _Constructor(BaseConstructor):
    def __init__(self, loader: YAML) -> None:
        super().__init__(loader=loader)
        self.faults: list[Malformed] = []

    def construct_scalar(self, node: Any) -> Any:
        return None if not node.style and node.value in ("", "~", "null", "Null", "NULL") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        if any(not isinstance(self.construct_object(key), str) for key, _ in node.value):
            raise _at(node, "a key should be text")
        own = super().construct_mapping(node)
        sources = own.pop("<<", [])
        merged: dict[str, Any] = {}
        for source in sources if isinstance(sources, list) else [sources]:
            if not isinstance(source, dict):
                raise _at(node, "<< should be followed by keys and values")
            merged = source | merged
        # A merge is shallow: a policy written here replaces the merged one whole, which could end a dry run.
        for key in merged:
            if key in own and _sets_mode(merged[key]) and not _sets_mode(own[key]):
                self.faults.append(_at(node, f"{key} replaces the merged {key}, so it must repeat its mode"))
        return merged | own

    def check_mapping_key(self, node: Any, key_node: Any, mapping: Any, key: Any, value: Any) -> bool:
        if key in mapping:
            self.faults.append(_at(key_node, f"the key {key} is given twice"))
        return key not in mapping


def _sets_mode(section: Any) -> bool:
    return isinstance(section, dict) and any(key.lower() == "mode" for key in section)


def _at(found: Any, cause: str) -> Malformed:
    return Malformed(found.start_mark.line, cause)

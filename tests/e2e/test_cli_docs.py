"""Runs each `nodetender`, `kubectl` and `aws` command of the runbook and the migration guide, in order."""

import re
import shlex
from pathlib import Path

import pytest

from nodetender_local import builders, events
from tests.e2e.cli import beat, join, look_until, name_of, nodetender, operated_stack  # noqa: F401
from tests.e2e.programs import shell

DOCS = Path(__file__).parents[2] / "docs"
# The AWS CLI must still accept these and send them. The local stack then says that it has no such call.
NOT_MODELLED = ("aws sqs start-message-move-task",)


def commands_in(page):
    """Those of its code spans, and every line of its shell blocks."""
    text = (DOCS / page).read_text().replace("\\\n", " ")
    for block, span in re.findall(r"```sh\n(.*?)```|`((?:nodetender|kubectl|aws) [^`\n]+)`", text, re.DOTALL):
        yield from block.splitlines() if block else [span]


@pytest.fixture
def placeholders(stack, red):
    """A cluster with a Node that was warned, its group's hooks, and the handler that is being replaced."""
    instance, node = join(stack, red)
    group = builders.auto_scaling_group(stack.aws, instance, hooks=("nodetender", "theirs"))
    handler = red.create(builders.deployment("aws-node-termination-handler", 0, "kube-system"))
    stack.put(events.spot_warning(instance.id))
    look_until(stack, lambda: red.get(node)["spec"].get("unschedulable"))
    beat(stack)
    yield {"NODE": name_of(node), "CLUSTER": "red", "GROUP": group, "HOOK": "theirs"}
    red.delete(handler)


@pytest.mark.parametrize("page", ["runbook.md", "migrating.md"])
def test_every_command_works_as_it_is_written(stack, placeholders, page, tmp_path):
    environment = stack.environment | {"HOME": str(tmp_path)}
    functions, ran = [], set()
    for written in commands_in(page):
        line = re.sub(rf"\b({'|'.join(placeholders)})\b", lambda name: placeholders[name[0]], written)
        program, *arguments = shlex.split(line)
        ran.add(program)
        if program.endswith("()"):
            functions.append(line)
        elif program == "nodetender":
            done = nodetender(*arguments, typed="red\n")
            assert done.status == 0, (line, done)
        else:
            line = line.replace("--watch", "--watch --request-timeout 2s")
            done = shell("; ".join([*functions, line]), environment)
            is_modelled = not line.startswith(NOT_MODELLED)
            assert done.returncode == 0 if is_modelled else "InvalidAction" in done.stderr, (
                line,
                done.stderr,
            )

    assert ran >= {"nodetender", "kubectl", "aws"}

"""Runs the operator's commands in this process, which spares each test the imports."""

import io
import json
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml

from nodetender.core.model.objects import PAUSED_ANNOTATION
from nodetender_cli.main import main
from nodetender_local import builders
from nodetender_local.waiting import wait_for
from tests.integration.world import LEASE, tidy

RBAC = "/apis/rbac.authorization.k8s.io/v1"


@pytest.fixture(autouse=True)
def operated_stack(stack, as_operator):
    """Empty clusters, which get their rights and access entries back whatever the test does to them."""
    access = {name: dict(cluster.access) for name, cluster in stack.clusters.items()}
    tidy(stack)
    yield
    tidy(stack)
    stack.grant()
    for name, cluster in stack.clusters.items():
        cluster.access.clear()
        cluster.access.update(access[name])


@dataclass(frozen=True)
class Done:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def error(self):
        """The one line that says what went wrong."""
        [line] = [line for line in self.err.splitlines() if "nodetender: " in line]
        return line


def nodetender(*arguments, settings=None, typed=""):
    """In an empty folder, or with `settings` in a nodetender.yaml."""
    out, err = io.StringIO(), io.StringIO()
    with tempfile.TemporaryDirectory() as folder, chdir(folder), patch("sys.stdin", io.StringIO(typed)):
        if settings:
            Path("nodetender.yaml").write_text(yaml.safe_dump(settings))
        with redirect_stdout(out), redirect_stderr(err):
            try:
                status = main([str(argument) for argument in arguments])
            except SystemExit as exit:
                status = exit.code
    return Done(status, out.getvalue(), err.getvalue())


def beat(stack):
    """One heartbeat, by its real path."""
    stack.heartbeat_schedule.fire()
    assert stack.warnings.pump()


def look_until(stack, done):
    """The real consumer may put work off, as it does when its last scan is too recent."""

    def look():
        for mapping in (stack.warnings, stack.changes):
            mapping.queue.hurry()
            mapping.pump()
        return done()

    wait_for(look)


def is_paused(cluster):
    lease = cluster.find(LEASE)
    return bool(lease) and PAUSED_ANNOTATION in lease["metadata"].get("annotations", {})


def join(stack, cluster, **options):
    instance = stack.aws.ec2.launch(cluster.name)
    return instance, cluster.create(builders.node(instance, **options))


def name_of(created):
    return created["metadata"]["name"]


def new_namespace(cluster):
    return name_of(cluster.create(builders.namespace(builders.unique("cli"))))


def guarded_pods(cluster, node, namespace, app, count=1, min_available=1):
    """Pods `app-0` and on, under a disruption budget named `app`."""
    for number in range(count):
        cluster.create(builders.pod(name_of(node), f"{app}-{number}", namespace, labels={"app": app}))
    budget = cluster.create(builders.disruption_budget(app, namespace, min_available=min_available))
    wait_for(lambda: cluster.get(budget)["status"].get("currentHealthy") == count, "the budget's status")

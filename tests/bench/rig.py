"""What the benchmarks share: the stack, installed on the local AWS, and the clusters."""

import copy
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import mkdtemp
from types import SimpleNamespace

from nodetender.deployment import SETTINGS_FILE
from nodetender.settings import Settings
from nodetender_cdk import programs
from nodetender_local import surroundings, template
from nodetender_local.aws.cloud import Cloud
from nodetender_local.identities import REGION, Identities
from nodetender_local.installation import Installation
from nodetender_local.stack import hide_the_users_aws_configuration
from nodetender_local.workspace import Workspace
from tests.bench import hosts
from tests.bench.aws import CachedAws
from tests.bench.figures import check
from tests.bench.functions import Probed
from tests.bench.sites import Site

# Nodes, by cluster. Only `live` has controllers.
SIZES = {"small": 50, "medium": 500, "large": 5000, "karpenter": 5000, "live": 500}


class Rig(ExitStack):
    def __init__(self, options):
        super().__init__()
        self.options = options
        self.rounds = range(options.rounds)
        self._sites = {}
        self._access = {}  # the stack's access entries, which are the same in every cluster

    def start(self):
        hide_the_users_aws_configuration()
        self.workspace = Workspace()
        self.callback(self.workspace.close)
        say("synthesizing the stack")
        programs.ensure_node()
        self._settings = Settings(clusters=list(SIZES))
        wait_for_assembly = template.start_synth(self._settings, self.workspace)
        self.cloud = Cloud(Identities())
        self.callback(self.cloud.close)
        self.aws = CachedAws(self.cloud)
        self.callback(self.aws.close)
        self.template = template.Template(wait_for_assembly(), REGION, self.cloud.queue_url)
        clusters = dict.fromkeys(SIZES, SimpleNamespace(access=self._access))
        self._stack = stack = Installation(self.template, self.cloud, clusters, self.workspace)
        self.consumer, self.sweep = (
            stack.functions[stack.outputs[f"{n}Name"]] for n in ("Consumer", "Sweep")
        )
        [self.warnings] = [one for one in stack.mappings if self._is_named(one.queue, "WarningsQueueUrl")]
        [self._dead] = [one for one in stack.queues.values() if self._is_named(one, "DeadLetterQueueUrl")]

    def scaled(self, count):
        return max(1, round(count * self.options.scale))

    def site(self, name):
        """Made on first use, and kept."""
        if name not in self._sites:
            self._sites[name] = self.enter_context(self.new_site(name))
        return self._sites[name]

    @contextmanager
    def new_site(self, name):
        size = max(SIZES["small"], self.scaled(SIZES[name]))
        say(f"making a cluster of {size:,} Nodes")
        launched = [hosts.launch(self.cloud.ec2, name, karpenter=name == "karpenter") for _ in range(size)]
        with Site(name, launched, controllers=name == "live") as site:
            site.identities.update(self.cloud.identities)
            site.cluster.access.update(self._access)
            [listed] = [one for one in self._settings.clusters if one.name == name]
            surroundings.provide_way_in(listed, site.cluster, self.cloud, roles={})
            yield site

    def probed(self, function, *clusters, **settings):
        """Takes the clusters as the settings list them. One bundle serves each, with settings of its own."""
        root = Path(mkdtemp(dir=self.workspace.folder))
        (root / SETTINGS_FILE).write_text(Settings(clusters=clusters, **settings).to_json())
        return Probed(self, function, {"LAMBDA_TASK_ROOT": str(root)})

    def mappings_to(self, function):
        mappings = [copy.copy(one) for one in self._stack.mappings]
        for one in mappings:
            one.function = function
        return mappings

    def send(self, bodies):
        for body in bodies:
            self.warnings.queue.send(body)

    def purge(self):
        """Gives how many messages were still waiting."""
        queues = [one.queue for one in self._stack.mappings]
        waiting = sum(len(queue.peek()) for queue in queues)
        for queue in queues:
            queue.purge()
        return waiting

    def tidy(self):
        """Between benchmarks, so that their order changes nothing."""
        self.purge()
        for site in self._sites.values():
            site.restore()
        dead = len(self._dead.peek())
        self._dead.purge()
        check(not dead, f"{dead} messages were dead-lettered")

    def _is_named(self, queue, output):
        return self.cloud.queue_url(queue.name) == self._stack.outputs[output]


def say(text):
    print(f"  {text} ...", file=sys.stderr, flush=True)

import json
from types import SimpleNamespace

import pytest

from nodetender_cdk import outputs


@pytest.fixture
def deploy(stack, monkeypatch):
    """Puts other settings in the stack's template, unchecked. The functions keep their own."""

    def deploy(settings):
        unchecked = SimpleNamespace(to_json=lambda: json.dumps(settings))
        entry = outputs.settings_entry(stack.outputs["InstallationName"], unchecked)
        monkeypatch.setitem(stack.aws.templates["nodetender"], "Metadata", dict([entry]))

    return deploy

"""The settings: one model, shared by the CDK app, the functions and the CLI, and the file that gives it."""

from nodetender.settings.model import OUR_HOOK, AuthMethod, Cluster, Network, Notifications, Settings

__all__ = ["OUR_HOOK", "AuthMethod", "Cluster", "Network", "Notifications", "Settings"]

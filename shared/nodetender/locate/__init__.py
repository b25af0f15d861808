"""Finds an instance's cluster and objects, and remembers where they were."""

"""The function behind both queues: the only part that writes to a cluster."""

"""Tell Kubernetes at once when EC2 takes a machine away."""

__version__ = "0.2.0"

"""Where the time of a compiled model goes."""

from oneflow_iree.bench.profile.entry import Profile, profile

__all__ = ["Profile", "profile"]

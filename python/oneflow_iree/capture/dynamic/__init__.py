"""Recovers dynamic sizes, which OneFlow bakes into each trace, from traces at several sizes."""

from oneflow_iree.capture.dynamic.recovery import trace_dynamic

__all__ = ["trace_dynamic"]

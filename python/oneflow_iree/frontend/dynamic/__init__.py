"""Derives dynamic sizes: the program is traced with a symbol for each."""

from oneflow_iree.frontend.dynamic.derivation import trace_dynamic

__all__ = ["trace_dynamic"]

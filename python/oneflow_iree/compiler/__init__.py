"""Compiles and loads models."""

from oneflow_iree.compiler.entry import compile, load, to_program
from oneflow_iree.compiler.model import CompiledModel
from oneflow_iree.compiler.runner import Runner

__all__ = ["CompiledModel", "Runner", "compile", "load", "to_program"]

"""Anything that a user may compile, as one Python callable over plain modules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from oneflow_iree.frontend.capture.autograd import autograd_hooks
from oneflow_iree.frontend.capture.call import Path
from oneflow_iree.frontend.capture.draws import RandomStream, drawing_from
from oneflow_iree.frontend.capture.job import with_history
from oneflow_iree.frontend.decompositions import decomposed
from oneflow_iree.frontend.decompositions.registry import late_bound
from oneflow_iree.frontend.forking import trace_lock
from oneflow_iree.frontend.forms import form_of, in_forms, with_forms
from oneflow_iree.frontend.framework import (
    check_placement,
    import_oneflow,
    is_global,
    is_tensor,
    is_tracing,
    to_array,
    to_tensor,
)
from oneflow_iree.frontend.sources import as_user_error
from oneflow_iree.frontend.training.step import OPTIMIZER, TrainingStep
from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error, Source
from oneflow_iree.support.trees import NUMBER, TENSOR, TreeSpec, flatten


@dataclass
class Autograd:
    is_used: bool = False
    """Whether the program takes gradients itself. Its first trace finds that out."""
    marked: set[int] = field(default_factory=set)
    """The inputs that it makes require a gradient. What it did with them before then has none."""


@dataclass(frozen=True)
class EagerProgram:
    function: Callable[..., Any]
    modules: dict[str, Any]
    """The modules known to belong to it, by the prefix of their layers' names."""

    values: Mapping[int, Array] = field(default_factory=dict, compare=False)
    """Copies of some of its tensors, by their ids. Its traces share these."""

    rehearsed: dict[object, Counter[Any] | None] | None = field(default=None, compare=False)
    """The calls that a child has survived, and their `Writes`. None if no child is to try."""

    around_call: Callable[..., AbstractContextManager[object]] = field(
        default=lambda *_: nullcontext(), compare=False
    )
    """It gets the positional arguments and the keywords."""

    state: dict[int, str] = field(default_factory=dict, compare=False)
    """The name of each tensor that it keeps and changes, by its id. Its traces add to this."""

    random: RandomStream = field(default_factory=RandomStream, compare=False)

    path: Path = field(default_factory=Path)
    other_paths: tuple[Path, ...] = ()
    """A trace calls it along these too, after each call, and ignores their results."""

    is_straight: bool = False
    """Whether a trace prefers a guard to a branch, and unrolls the loops that it can."""

    autograd: Autograd = field(default_factory=Autograd, compare=False)
    keeps_gradients: bool = False
    """Whether its traces must be fit to differentiate, and its eager results too."""
    training: TrainingStep | None = field(default=None, compare=False)
    """Of an nn.Graph with an optimizer."""

    def __post_init__(self) -> None:
        # Before anything reads a weight, which would wait for the other ranks.
        if import_oneflow().env.get_world_size() > 1:
            for module in self.modules.values():
                for tensor in filter(is_global, (*module.parameters(), *module.buffers())):
                    check_placement(tensor.placement)

    @classmethod
    def of(cls, program: Any) -> EagerProgram:
        """From an nn.Module, an nn.Graph (class or instance) or a function."""
        nn = import_oneflow().nn
        if isinstance(program, type) and issubclass(program, nn.Graph):
            with as_user_error(f"creating {program.__name__}"):
                program = program()
        if isinstance(program, nn.Graph):
            return cls._of_graph(program)
        if isinstance(program, type) or not callable(program):
            described = f"a value of type {type(program).__name__}"
            if isinstance(program, type):
                described = f"the class {program.__name__}"
            raise Error(
                f"cannot compile {described}; pass an instance "
                "of nn.Module, an nn.Graph, a function, or the path of a saved graph or .mlir file"
            )
        owner = getattr(program, "__self__", program)
        return cls(late_bound(program), {"": owner} if isinstance(owner, nn.Module) else {})

    @classmethod
    def _of_graph(cls, graph: Any) -> EagerProgram:
        # A graph wraps its modules in proxies, which run only lazily and skip hooks. A twin that
        # holds the modules themselves can run `build` eagerly, and leaves the graph uncompiled.
        modules = {name: x.to(import_oneflow().nn.Module) for name, x in graph._blocks.items()}
        twin = object.__new__(type(graph))
        vars(twin).update(vars(graph), _blocks=modules, _c_nn_graph=None)
        if not graph.training:
            return cls(twin.build, modules)
        step = TrainingStep(graph, modules, twin.build)
        return cls(
            step.take,
            {**modules, OPTIMIZER: step.module},
            state=step.state,
            autograd=Autograd(is_used=True),
            training=step,
        )

    @property
    def has_gradients(self) -> bool:
        """Whether it runs with autograd on."""
        return self.keeps_gradients or self.autograd.is_used

    def source(self) -> Source:
        """Where it begins."""
        function = self.training.build if self.training else self.function
        code = getattr(getattr(function, "forward", function), "__code__", None)
        return Source(code.co_filename, code.co_firstlineno) if code else Source()

    def roots(self, inputs: TreeSpec | None = None) -> list[tuple[str, Any]]:
        """The objects from which it can reach its state, each with a name."""
        arguments = [("argument", x) for x in inputs.constants()] if inputs else []
        build = [("", self.training.build)] if self.training else []
        return [*self.modules.items(), ("", self.function), *build, *arguments]

    def call(self, inputs: TreeSpec, tensors: Sequence[Any]) -> tuple[list[Any], TreeSpec]:
        with import_oneflow().set_grad_enabled(self.has_gradients):
            if self.keeps_gradients and is_tracing():
                tensors = list(map(with_history, tensors))
            args, kwargs = inputs.fill(in_forms(tensors, inputs))
        with (
            autograd_hooks(self.has_gradients),
            decomposed(),
            drawing_from(self.random),
            self.around_call(args, kwargs),
        ):
            results, structure = flatten(self.function(*args, **kwargs), _is_computed)
            if is_tracing() and not self.keeps_gradients:
                self.autograd.marked |= {i for i, x in enumerate(tensors) if x.requires_grad}
            kinds = (TENSOR if is_tensor(x) else NUMBER for x in results)
            leaves = (next(kinds) if x.kind == "tensor" else x for x in structure.leaves())
            if not all(map(is_tensor, results)):
                structure = structure.with_leaves(leaves)
            if any(forms := list(map(form_of, results))):
                structure = with_forms(structure, forms, are_results=True)
            return [x if is_tensor(x) else x.as_tensor() for x in results], structure

    def run(
        self, inputs: TreeSpec, arrays: Sequence[Array], written: Sequence[int] = ()
    ) -> tuple[list[Array], TreeSpec]:
        """Run eagerly, on copies of the arrays. The inputs at `written` follow the results."""
        with trace_lock(), as_user_error("eager execution"):
            tensors = [to_tensor(array) for array in arrays]
            unmarked = {*written, *self.autograd.marked}
            for index, tensor in enumerate(tensors if self.autograd.is_used else ()):
                tensor.requires_grad_(tensor.is_floating_point() and index not in unmarked)
            results, structure = self.call(inputs, tensors)
            results += [tensors[index] for index in written]
            return [to_array(result).copy() for result in results], structure


def _is_computed(value: object) -> bool:
    """A dynamic size and a tensor's `item()` are numbers that only a call can tell."""
    return is_tensor(value) or (
        type(value).__module__.startswith(__package__) and hasattr(value, "as_tensor")
    )

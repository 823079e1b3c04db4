"""What `compile` and `load` return."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oneflow_iree import progress
from oneflow_iree.capture import to_tensor
from oneflow_iree.compiler.arguments import Arguments, Signature
from oneflow_iree.compiler.residents import Residents
from oneflow_iree.compiler.variant import Variant
from oneflow_iree.errors import Error
from oneflow_iree.files import PathName
from oneflow_iree.runtime.bundle import write_bundle
from oneflow_iree.runtime.forks import renew_in_forks
from oneflow_iree.runtime.memory import release_free_memory
from oneflow_iree.tensor_types import Array, TensorType


class CompiledModel:
    """Call it as the program it came from. Tensors give tensors, and arrays give arrays."""

    def __init__(
        self, variants: Sequence[Variant], specialize: Callable[[Signature], Variant] | None = None
    ) -> None:
        self._first = variants[0]
        self._variants = {variant.signature: variant for variant in variants}
        self._by_layouts: dict[object, Variant] = {}
        """Static variants by their arrays: taking arguments apart can cost more than a call."""
        self._specialize = specialize
        self._lock = threading.Lock()
        self._residents = Residents()
        for variant in reversed(variants):  # The last to come stays longest.
            self._residents.admit(variant.executable, variant.copied_bytes)
        renew_in_forks(self)

    def renew_after_fork(self) -> None:
        self._lock = threading.Lock()

    @property
    def input_types(self) -> tuple[TensorType, ...]:
        """The types of the example inputs, flattened, and with their dynamic sizes named."""
        return self._first.signature.types

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        is_plain = not kwargs and all(type(x) is np.ndarray and x.dtype.isnative for x in args)
        layouts = tuple((x.shape, x.dtype) for x in args) if is_plain else None
        if variant := self._by_layouts.get(layouts):
            return variant.outputs.fill(variant.call(args))
        arguments = Arguments.of(args, kwargs)
        variant = self._variant_for(arguments.signature)
        if is_plain and variant.signature == arguments.signature:
            self._by_layouts[layouts] = variant
        results = variant.call(arguments.arrays)
        return variant.outputs.fill(
            results if arguments.are_numpy else list(map(to_tensor, results))
        )

    def call_flat(self, arrays: Sequence[Array]) -> list[Array]:
        """Call with the tensors alone, in order. The other arguments are the example's."""
        flat = Arguments.of(arrays)
        signature = Signature(self._first.signature.structure, flat.signature.types)
        return self._variant_for(signature).call(flat.arrays)

    def mlir(self, stage: str = "oneflow") -> str:
        """The IR for the example inputs: "oneflow" as captured, "optimized" or "linalg"."""
        return self._first.mlir(stage)

    def save(self, path: PathName) -> None:
        """Write a bundle that holds every variant compiled so far."""
        with progress.step("Saving the bundle"):
            write_bundle(path, [variant.stored() for variant in list(self._variants.values())])

    def _variant_for(self, signature: Signature) -> Variant:
        if variant := self._compiled_for(signature):
            return variant
        check_count_and_dtypes(signature.types, self.input_types)
        if self._specialize is None:
            known = " or ".join(map(str, self._variants))
            raise Error(
                f"this model takes {known}, not {signature}; only a model compiled from a "
                "OneFlow program can compile itself again for other inputs"
            )
        with self._lock:
            if not (variant := self._compiled_for(signature)):
                variant = self._specialize(signature)
                self._residents.admit(variant.executable, variant.copied_bytes)
                release_free_memory()
            return self._variants.setdefault(variant.signature, variant)

    def _compiled_for(self, signature: Signature) -> Variant | None:
        if variant := self._variants.get(signature):
            return variant
        return next(
            (x for x in list(self._variants.values()) if x.signature.admits(signature)), None
        )


def check_count_and_dtypes(given: Sequence[TensorType], expected: Sequence[TensorType]) -> None:
    if len(given) != len(expected):
        tensors = f"{len(expected)} input tensor{'' if len(expected) == 1 else 's'}"
        raise Error(f"the model takes {tensors}, but was given {len(given)}")
    for index, (found, wanted) in enumerate(zip(given, expected, strict=True)):
        if found.dtype != wanted.dtype:
            raise Error(
                f"input {index} is {found.dtype}, but the model takes {wanted.dtype}; cast it first"
            )

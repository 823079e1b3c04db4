"""The arguments of one call, taken apart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oneflow_iree.capture import is_tensor, to_array
from oneflow_iree.nesting import TENSOR, Structure, flatten
from oneflow_iree.tensor_types import Array, TensorType


@dataclass(frozen=True)
class Signature:
    """All that a trace depends on: the nesting, the non-tensor arguments and the tensors' types."""

    structure: Structure
    types: tuple[TensorType, ...]

    @classmethod
    def positional(cls, types: Sequence[TensorType]) -> Signature:
        args = Structure("tuple", (TENSOR,) * len(types))
        return cls(Structure("tuple", (args, Structure("dict"))), tuple(types))

    def admits(self, call: Signature) -> bool:
        """Whether a call differs in nothing but dynamic sizes."""
        return self.structure == call.structure and all(
            map(TensorType.admits, self.types, call.types)
        )

    def __str__(self) -> str:
        args, kwargs = self.structure.fill([_Shown(str(x)) for x in self.types])
        shown = [*map(repr, args), *(f"{name}={value!r}" for name, value in kwargs.items())]
        return f"({', '.join(shown)})"


class _Shown(str):
    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Arguments:
    signature: Signature
    arrays: list[Array]
    are_numpy: bool

    @classmethod
    def of(cls, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Arguments:
        tensors, structure = flatten((tuple(args), dict(sorted((kwargs or {}).items()))), is_tensor)
        arrays = [to_array(tensor) for tensor in tensors]
        signature = Signature(structure, tuple(map(TensorType.of, arrays)))
        return cls(signature, arrays, all(isinstance(x, np.ndarray) for x in tensors))

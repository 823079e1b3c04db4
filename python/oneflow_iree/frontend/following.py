"""What follows a program through its trace, and may say more of the ops than OneFlow did."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from oneflow_iree.frontend.eager import EagerProgram
from oneflow_iree.frontend.importer import Imported
from oneflow_iree.frontend.inference import Inference
from oneflow_iree.frontend.strides import Guesses, Strides
from oneflow_iree.support.trees import TreeSpec


class Follower(Protocol):
    def call(
        self, eager: EagerProgram, inputs: TreeSpec, lazy_tensors: Sequence[Any]
    ) -> tuple[list[Any], TreeSpec]:
        """Stands for `eager.call`, each time that the program is called inside the job."""

    def finish(self, imported: Imported) -> Imported:
        """Gets the job with its inputs and their types, before any check."""


class StaticFollower:
    def __init__(self, guesses: Guesses | None = None) -> None:
        self._strides = Strides(Inference(), guesses or Guesses())

    def call(
        self, eager: EagerProgram, inputs: TreeSpec, lazy_tensors: Sequence[Any]
    ) -> tuple[list[Any], TreeSpec]:
        with self._strides.answering():
            return eager.call(inputs, lazy_tensors)

    def finish(self, imported: Imported) -> Imported:
        return imported

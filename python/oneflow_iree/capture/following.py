"""What follows a program through its trace, and may say more of the ops than OneFlow did."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from oneflow_iree.capture.eager import EagerProgram
from oneflow_iree.capture.importer import Imported
from oneflow_iree.capture.inference import Inference
from oneflow_iree.capture.strides import Guesses, Strides
from oneflow_iree.nesting import Structure


class Follower(Protocol):
    def call(
        self, eager: EagerProgram, inputs: Structure, lazy_tensors: Sequence[Any]
    ) -> tuple[list[Any], Structure]:
        """Stands for `eager.call`, each time that the program is called inside the job."""

    def finish(self, imported: Imported) -> Imported:
        """Gets the job with its inputs and their types, before any check."""


class StaticFollower:
    def __init__(self, guesses: Guesses | None = None) -> None:
        self._strides = Strides(Inference(), guesses or Guesses())

    def call(
        self, eager: EagerProgram, inputs: Structure, lazy_tensors: Sequence[Any]
    ) -> tuple[list[Any], Structure]:
        with self._strides.answering():
            return eager.call(inputs, lazy_tensors)

    def finish(self, imported: Imported) -> Imported:
        return imported

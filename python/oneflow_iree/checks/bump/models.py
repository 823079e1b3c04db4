"""Verifies a model on one toolchain, in a process of its own, and keeps what times it later."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

from oneflow_iree.checks.bump.results import CaseResult, evidence_folder, read_results
from oneflow_iree.checks.bump.sides import Attempt
from oneflow_iree.support import process
from oneflow_iree.support.errors import Error

# Localising a mismatch takes many compiles.
_COMPILES_PER_MODEL = 30
_LEAST_SECONDS = 600
BAD_MODEL = 2
"""The worker's exit status when the fault is not the toolchain's."""


@dataclass(frozen=True)
class ModelChoice:
    """A MODEL, and its `--input`s."""

    model: str
    inputs: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " ".join([self.model, *self.inputs])


DEFAULT_MODELS = tuple(
    ModelChoice(f"flowvision:{name}")
    for name in ("resnet50", "mobilenet_v2", "vit_small_patch16_224")
)


def run_model(attempt: Attempt, choice: ModelChoice) -> CaseResult:
    record = evidence_folder(attempt.folder, choice.name)
    worker = [sys.executable, "-m", "oneflow_iree.checks.bump.model_worker"]
    seconds = max(process.time_limit() * _COMPILES_PER_MODEL, _LEAST_SECONDS)
    finished = attempt.run([*worker, record, choice.model, *choice.inputs], seconds=seconds)
    if results := read_results(record):
        return results[0]
    if finished.failure == process.describe_exit(BAD_MODEL):
        raise Error(f"cannot use the model {choice.name}: {finished.stdout.strip()}")
    detail = f"the process {finished.failure}\n{finished.stdout[-3000:]}"
    evidence = evidence_folder(record, choice.name)
    return CaseResult(choice.name, finished.abnormal_end or "other", detail, evidence=evidence)


def call_folder(case_folder: Path) -> Path:
    """Where a model's weights and inputs are kept, as IREE's programs read them."""
    return case_folder / "call"

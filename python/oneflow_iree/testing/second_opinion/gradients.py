"""Checks the lists of cases for which eager's autograd is not the truth."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from oneflow_iree.support.worker import announce
from oneflow_iree.testing.cases import Case, Truth
from oneflow_iree.testing.gradient_truth import GradientCase
from oneflow_iree.testing.gradients import SUFFIX, cases_of, differences_of
from oneflow_iree.testing.second_opinion.answers import Answer, failed
from oneflow_iree.testing.second_opinion.asking import ask
from oneflow_iree.testing.second_opinion.disagreements import Findings, differences, disagreements
from oneflow_iree.testing.second_opinion.gradient_answers import Gradients, in_pytorch

_Listed = dict[tuple[Path, str], Case]


def compare_gradients(files: Sequence[Path], of_results: Findings) -> tuple[Findings, list[str]]:
    """How PyTorch disagrees with each listed truth, and which entries eager has no need of."""
    listed, strict = _listed(files)
    if not listed:
        return {}, []
    questions = [(*key, case.gradient) for key, case in listed.items()]
    truths = dict(zip(listed, ask("OneFlow", in_oneflow, questions), strict=True))
    stale = [
        f"STALE: {file.stem}: {name} has no truth: {truth.failure}"
        for (file, name), truth in truths.items()
        if truth.failure
    ]
    eager = ask("OneFlow", in_oneflow, [(*key, "autograd") for key in strict])
    stale += (
        f"STALE: {file.stem}: {name} is listed, but eager's autograd gives the truth"
        for (file, name), found in zip(strict, eager, strict=True)
        if not found.failure
        and not differences(found, truths[file, name], listed[file, name].tolerance)
    )
    opinions = _opinions(truths, of_results)
    print(f"{len(listed)} listed gradients: {len(opinions)} compared with PyTorch")
    findings = {
        (file.stem, name): disagreements(listed[file, name], truths[file, name], opinion)
        for (file, name), opinion in opinions.items()
    }
    return findings, stale


def _listed(files: Sequence[Path]) -> tuple[_Listed, list[tuple[Path, str]]]:
    """The cases with another truth, and those of them on which eager must be seen to differ."""
    listed, strict = {}, []
    for file in files:
        cases = cases_of(file)
        for name, entry in differences_of(file, cases).items():
            twin = cases.get(name + SUFFIX)
            if twin and twin.gradient not in ("autograd", "none") and twin.raises is None:
                listed[file, twin.name] = twin
                if (
                    not entry.is_undefined
                    and cases[name].expected is None
                    and not cases[name].xfail
                ):
                    strict.append((file, twin.name))
    return listed, strict


def _opinions(
    truths: dict[tuple[Path, str], Answer], of_results: Findings
) -> dict[tuple[Path, str], Answer]:
    """PyTorch has one only where its results are those that the compiled program gives."""
    questions = []
    for (file, name), truth in truths.items():
        found = of_results.get((file.stem, name.removesuffix(SUFFIX)))
        agrees = found is not None and all(
            x.follows == "PyTorch" or x.kind == "dtype" for x in found
        )
        if agrees and isinstance(truth, Gradients):
            questions.append((file, name.removesuffix(SUFFIX), truth))
    opinions = {}
    for (file, name, _), x in zip(questions, ask("PyTorch", in_pytorch, questions), strict=True):
        if x.failure:
            print(f"NO OPINION: {file.stem}: {name}{SUFFIX}: {x.failure[:120]}")
        else:
            opinions[file, name + SUFFIX] = x
    return opinions


def in_oneflow(file: Path, name: str, truth: Truth) -> Answer:
    """This runs in a worker."""
    case = cases_of(file)[name]
    announce("run", name)
    try:
        traced = GradientCase.of(case)
        found = traced.gradients(truth)
    except Exception as error:
        return failed(error)
    if None in found:
        return Answer(failure="no result requires a gradient")
    outputs = traced.backward.outputs
    seeds = [{outputs.index(i): x for i, x in call.seeds.items()} for call in traced.calls]
    arrays = [x for of_call in found for x in of_call or ()]
    return Gradients(
        arrays, weights=traced.backward.weights, seeds=seeds, is_joined=traced.is_joined
    )

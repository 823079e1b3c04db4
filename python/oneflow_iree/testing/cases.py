"""What a test file calls to declare its cases or print IR, and how the cases are collected."""

from __future__ import annotations

import difflib
import re
import runpy
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from oneflow_iree.checks.compare import MODEL_TOLERANCE, OP_TOLERANCE, Tolerance
from oneflow_iree.ir.types import Array
from oneflow_iree.support.errors import Error
from oneflow_iree.support.trees import flatten
from oneflow_iree.testing.inputs import generator_for, with_values

Stage = Literal["capture", "compile", "run", "compare"]
Truth = Literal["autograd", "autograd in float64", "finite differences", "none"]
"""What tells a gradient case its results. With "none" there is nothing to check."""
Slow = Literal["none", "optimized", "all"]
"""How much of the slow cases to run. "optimized" leaves out models, and `optimize=False`."""

# Spelt out, since PyTorch's environment loads cases but cannot import the toolchain's modules.
_ARCHITECTURES = ("aarch64", "cuda", "metal", "riscv64", "vmvx", "vulkan", "x86_64")
_NUMBER = "(0|[1-9][0-9]*)"
_RELEASE = re.compile(rf"iree-{_NUMBER}\.{_NUMBER}|llvm-{_NUMBER}")


@dataclass(frozen=True)
class ExpectedFailure:
    """Marks a known bug. The test fails if the case passes, or fails at another stage.

    `when` limits it to runs with one of these lit features, such as "iree-3.8" or "target-vulkan".
    """

    stage: Stage
    reason: str
    when: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.when, str):
            raise Error(f"when takes a tuple of features, such as ({self.when!r},)")
        for name in self.when:
            _check_feature(name)

    def applies(self, features: Collection[str]) -> bool:
        return not self.when or any(name in features for name in self.when)


def _check_feature(name: object) -> None:
    """Refuse a name that `features_of` never gives, since a mark under it would never apply."""
    known = ["host-cpu", "llvmpipe", *(f"target-{x}" for x in _ARCHITECTURES)]
    if name in known or (isinstance(name, str) and _RELEASE.fullmatch(name)):
        return
    guess = "".join(f" (is it '{x}'?)" for x in difflib.get_close_matches(str(name), known, 1))
    raise Error(
        f"no toolchain or device has the feature {name!r}{guess}; choose among "
        f"{', '.join(known)}, iree-MAJOR.MINOR and llvm-MAJOR"
    )


@dataclass(frozen=True)
class Case:
    name: str
    program: Any
    inputs: tuple[Any, ...]
    kwargs: Mapping[str, Any] | None = None
    ops: str = ""
    expected: Any = None
    raises: str | None = None
    slack: tuple[float, str] | None = None
    xfail: ExpectedFailure | None = None
    slow: bool = False
    is_model: bool = False
    sizes: Sequence[Mapping[str, int]] = ({},)
    gradient: Truth | None = None
    """Set if it checks the program's gradients, and not its results."""
    joins_gradients: bool = False
    """They are compared as one tensor."""

    @property
    def tolerance(self) -> Tolerance:
        base = MODEL_TOLERANCE if self.is_model else OP_TOLERANCE
        factor = self.slack[0] if self.slack else 1
        return Tolerance(base.of_element * factor, base.of_largest * factor)

    def is_run(self, slow: Slow) -> bool:
        return not self.slow or slow == "all" or (slow == "optimized" and not self.is_model)

    def given_results(self, args: Sequence[object]) -> list[Array]:
        """The arrays that `expected` gives for these arguments, as a flat list."""
        given = self.expected(*args) if callable(self.expected) else self.expected
        leaves, _ = flatten(given, lambda x: isinstance(x, np.ndarray | np.generic))
        return list(map(np.asarray, leaves))


@dataclass(frozen=True)
class Outcome:
    """How a case ended."""

    name: str
    status: Literal["PASS", "FAIL", "CRASH", "TIMEOUT", "XFAIL", "XPASS", "NONE"]
    """A gradient case with nothing to differentiate ends as "NONE", and does not count."""
    stage: str = ""
    """Where it went wrong."""
    detail: str = ""
    kind: str = ""
    """The kind of failure, as a bump's report names it, such as "wrong value"."""
    together: tuple[str, ...] = ()
    """The cases of a module that fails, though each of them compiles alone."""

    @property
    def is_failure(self) -> bool:
        return self.status not in ("PASS", "XFAIL", "NONE")

    def given(self, xfail: ExpectedFailure | None, features: Collection[str]) -> Outcome:
        if xfail is None or not xfail.applies(features):
            return self
        if self.status == "PASS":
            return Outcome(self.name, "XPASS", "", f"passed, but should fail: {xfail.reason}")
        if self.stage == xfail.stage:
            return Outcome(self.name, "XFAIL", self.stage, xfail.reason, self.kind)
        return self


_declared: dict[str, Case] = {}


def case(
    name: str,
    program: Any,
    /,
    *inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    sizes: Sequence[Mapping[str, int]] = ({},),
    ops: str = "",
    expected: Any = None,
    raises: str | None = None,
    slack: tuple[float, str] | None = None,
    xfail: ExpectedFailure | None = None,
    slow: bool = False,
) -> None:
    """Declare that `program(*inputs)`, compiled, matches eager within an op's tolerance.

    An input is a `Random` such as `f32(2, 3)`, an array, a plain value, or a container of those.

    sizes: for inputs such as `f32("n", 3)`, the value of each name in each call of the one module.
    ops: names of ops, separated by spaces, that the captured program must contain.
    expected: the right results, or a function from the input arrays to them, in place of eager's.
    raises: a regular expression; compiling or calling must raise an `Error` that matches it.
    slack: a factor on the tolerance, and the reason for it.
    slow: leave the case out unless slow tests were asked for.
    """
    if not sizes:
        raise Error(f"the case '{name}' has no sizes, so it would check nothing")
    checks = (ops, expected, raises, slack, xfail, slow)
    _declare(Case(name, program, inputs, kwargs, *checks, sizes=sizes))


def model_case(
    name: str,
    program: Any,
    /,
    *inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    xfail: ExpectedFailure | None = None,
    slow: bool = False,
) -> None:
    """Declare that a whole model passes `verify`, which also rejects a vacuous comparison."""
    _declare(Case(name, program, inputs, kwargs, xfail=xfail, slow=slow, is_model=True))


def print_ir(
    label: str,
    program: Any,
    /,
    *inputs: Any,
    kwargs: Mapping[str, Any] | None = None,
    optimized: bool = False,
    locations: bool = False,
) -> None:
    """Print `// label`, and then the oneflow dialect as captured or after every pass."""
    from oneflow_iree.compiler import to_program
    from oneflow_iree.transforms import pipeline, run_passes

    args, keywords = with_values((inputs, kwargs), generator_for(label))
    captured = to_program(program, *args, kwargs=keywords)
    shown = run_passes(captured, pipeline()) if optimized else captured
    print(f"// {label}\n{shown.text(locations=locations)}")


def _declare(declared: Case) -> None:
    if _declared.setdefault(declared.name, declared) is not declared:
        raise Error(f"two cases are named '{declared.name}'")


def load_cases(file: Path) -> list[Case]:
    """Run a file, and return the cases that it declares. It may import from `Inputs` beside it."""
    _declared.clear()
    sys.path.append(str(file.parent / "Inputs"))
    runpy.run_path(str(file))
    return list(_declared.values())

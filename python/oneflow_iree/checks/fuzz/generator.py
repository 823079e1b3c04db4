"""Writes program number K of a seed, one step at a time. It depends on no other program."""

from __future__ import annotations

import random
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from oneflow_iree.checks.compare import OP_TOLERANCE, Tolerance, compare
from oneflow_iree.checks.fuzz.draft import LARGEST_SIZE, RECIPES, Draft, Operand, Recipe, UnfitError
from oneflow_iree.checks.fuzz.recipes import PATTERNS
from oneflow_iree.checks.fuzz.script import IMPORTS, Script, execute, source_text
from oneflow_iree.frontend import import_oneflow, to_array, to_tensor
from oneflow_iree.ir.types import FLOAT16, Array
from oneflow_iree.support.worker import announce

_NAME = re.compile(r"\b[xwv]\d+\b")
_STEP_COUNTS = (2, 2, 3, 3, 3, 4, 4, 5, 6, 8)
_SHARE_UNOPTIMISED = 0.125
_SHARE_RETURNED_UNCHANGED = 0.15
_TRIES_FOR_A_STEP = 30
_TRIES_FOR_A_RECIPE = 3

Copies = list[Array]
"""A value, and then its noisy copies."""

# Each pattern of noise is applied with both signs, so that one of the two breaks any tie.
_NOISE_PATTERNS = 2
COPIES = 1 + 2 * _NOISE_PATTERNS
_SHARE_OF_TOLERANCE = 0.03
_SHARE_IN_FLOAT16 = 0.3  # Less would be rounded away.
# Noise in the operands shows the errors inside a step, such as that of a sum's order.
_OPERAND_NOISE = Tolerance(OP_TOLERANCE.of_element, 0)
_SMALLEST, _LARGEST = 1e-30, 1e7


def write_script(seed: int, number: int) -> Script:
    return _Generator(seed, number).write()


class _Generator:
    def __init__(self, seed: int, number: int) -> None:
        self._seed, self._number = seed, number
        self._draft = Draft(random.Random(f"{seed}/{number}"))
        self._conditioner = Conditioner(self._draft.dice.randrange(2**32))
        self._copies: dict[str, Copies] = {}
        self._results: list[Operand] = []
        self._used: set[str] = set()
        self._lines: list[str] = []
        self._rejected: Counter[str] = Counter()

    def write(self) -> Script:
        draft = self._draft
        plan: list[Sequence[Recipe]] = [RECIPES] * draft.choice(*_STEP_COUNTS)
        if draft.chance(0.25):
            pattern = [stage for stage in draft.choice(*PATTERNS) if draft.chance(0.85)]
            plan = [
                *[RECIPES] * draft.choice(0, 0, 1),
                *pattern,
                *[RECIPES] * draft.choice(0, 1, 2),
            ]
        for recipes in plan:
            self._add_step(recipes)
        while not self._results:
            self._add_step(RECIPES)
        outputs = [x for x in self._results if x.code not in self._used or draft.chance(0.12)]
        inputs, weights = (
            {
                name: code
                for name, (code, _) in draft.leaves.items()
                if name in self._used and name.startswith(prefix)
            }
            for prefix in "xw"
        )
        optimize = not draft.chance(_SHARE_UNOPTIMISED)
        # A step that updates its copy of an input or a weight must leave the original as it was.
        unchanged = [x for x in (*inputs, *weights) if draft.chance(_SHARE_RETURNED_UNCHANGED)]
        outputs += [Operand(name, draft.leaves[name][1]) for name in unchanged]
        body = [*self._lines, f"return {', '.join(x.code for x in outputs)}"]
        command = f"oneflow-iree fuzz --seed {self._seed} --only {self._number}"
        comment = command if optimize else f"{command}, with optimize=False"
        source = source_text(comment, inputs, weights, body)
        expected = tuple(x.array for x in outputs)
        return Script(self._seed, self._number, source, optimize, expected, self._rejected)

    def _add_step(self, recipes: Sequence[Recipe]) -> None:
        draft = self._draft
        for _ in range(_TRIES_FOR_A_STEP // _TRIES_FOR_A_RECIPE):
            recipe = draft.dice.choices(recipes, [x.share for x in recipes])[0]
            for _ in range(_TRIES_FOR_A_RECIPE):
                if draft.values:
                    is_latest = draft.chance(0.75 if recipes is RECIPES else 0.92)
                    draft.focus = draft.values[-1] if is_latest else draft.choice(*draft.values)
                leaves = dict(draft.leaves)
                try:
                    return self._try(recipe)
                except UnfitError:
                    draft.leaves = leaves
                except RejectedError as error:
                    draft.leaves = leaves
                    self._rejected[str(error)] += 1
        return None

    def _try(self, recipe: Recipe) -> None:
        draft = self._draft
        *statements, expression = recipe.write(draft).split("; ")
        code = "\n".join([*statements, f"result = {expression}"])
        names = list(dict.fromkeys(_NAME.findall(code)))
        operands = {x: self._copies.get(x) or [draft.leaves[x][1]] * COPIES for x in names}
        announce("eager", detail=recipe.name)  # It may end the process.
        results = self._conditioner.run(code, operands, recipe.is_exact)

        new_inputs = [x for x in names if x not in self._used and x.startswith("x")]
        draft.values += [Operand(name, draft.leaves[name][1]) for name in new_inputs]
        self._used.update(names)
        is_kept = [len(results) == 1 or draft.chance(0.7) for _ in results]
        is_kept[0] |= not any(is_kept)
        targets, kept = [], []
        for copies, keep in zip(results, is_kept, strict=True):
            targets.append(f"v{len(self._copies)}" if keep else "_")
            if keep:
                self._copies[targets[-1]] = copies
                kept.append(Operand(targets[-1], copies[0]))
        draft.dice.shuffle(kept)
        self._results += kept
        draft.values += kept
        self._lines += [*statements, f"{', '.join(targets)} = {expression}"]


class RejectedError(Exception):
    """The step must be left out. The message says why."""


class Conditioner:
    """Runs each step in eager, and rejects it if a correct compiler could give another result.

    Each value has a few noisy copies, to which every step that rounds adds a fraction of the
    tolerance. A step is kept only if the copies of its results still match. That rules out
    cancellation, and rounding errors that decide a comparison, a `floor` or an `argmax`.
    """

    def __init__(self, seed: int) -> None:
        self._dice = np.random.default_rng(seed)
        import_oneflow()
        self._imported = execute(IMPORTS)

    def run(self, code: str, operands: Mapping[str, Copies], is_exact: bool) -> list[Copies]:
        """The results of `code`, which assigns a tensor or several to `result`."""
        if not is_exact:
            operands = {name: self._noisy(x, _OPERAND_NOISE) for name, x in operands.items()}
        runs: list[list[Array]] = []
        for copy in range(COPIES):
            if runs and all(copies[copy] is copies[0] for copies in operands.values()):
                runs.append(runs[0])
            else:
                runs.append(self._evaluate(code, {name: x[copy] for name, x in operands.items()}))
        results = [list(copies) for copies in zip(*runs, strict=True)]
        if not is_exact:
            results = [self._noisy(copies, OP_TOLERANCE) for copies in results]
        for value, *copies in results:
            if not all(x is value or compare(x, value, OP_TOLERANCE).ok for x in copies):
                raise RejectedError("rounding errors could change its result")
        return results

    def _evaluate(self, code: str, arrays: Mapping[str, Array]) -> list[Array]:
        namespace: dict[str, Any] = {name: to_tensor(array) for name, array in arrays.items()}
        namespace.update(self._imported)
        try:
            with import_oneflow().no_grad():
                exec(code, namespace)
            result = namespace["result"]
            tensors = [result] if isinstance(result, import_oneflow().Tensor) else list(result)
            results = [to_array(tensor).copy() for tensor in tensors]
        except Exception as error:
            raise RejectedError("eager raises an error") from error
        for array in results:
            _check_range(array)
        return results

    def _noisy(self, copies: Copies, tolerance: Tolerance) -> Copies:
        value = copies[0]
        if value.dtype.kind != "f":
            return copies
        share = _SHARE_IN_FLOAT16 if value.dtype == FLOAT16 else _SHARE_OF_TOLERANCE
        bound = tolerance.allowed(value) * share
        if not tolerance.of_largest:
            bound = np.where(value == 0, 0, bound)
        noises = []
        for _ in range(_NOISE_PATTERNS):
            signs = self._dice.choice((-1, 1), value.shape)
            noise = bound * signs * self._dice.uniform(0.5, 1, value.shape)
            noises += [noise, -noise]
        pairs = zip(copies[1:], noises, strict=True)
        return [value, *(np.asarray(copy + noise, value.dtype) for copy, noise in pairs)]


def _check_range(array: Array) -> None:
    """Eager drops NaNs and overflows in ways that we do not follow. Tiny values lose digits."""
    if not 0 < array.size <= LARGEST_SIZE or array.ndim > 6:
        raise RejectedError("its result is empty or too large")
    magnitude = np.abs(array.astype(np.float64))
    if not np.all((magnitude == 0) | ((magnitude > _SMALLEST) & (magnitude < _LARGEST))):
        raise RejectedError("a value is not finite, or is huge or tiny")

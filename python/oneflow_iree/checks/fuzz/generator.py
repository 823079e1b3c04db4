"""Writes program number K of a seed, one step at a time. It depends on no other program."""

from __future__ import annotations

import random
import re
from collections import Counter
from collections.abc import Sequence

from oneflow_iree.checks.compare import MODEL_TOLERANCE, OP_TOLERANCE
from oneflow_iree.checks.fuzz.conditioner import COPIES, Conditioner, Copies, RejectedError
from oneflow_iree.checks.fuzz.draft import (
    RECIPES,
    Draft,
    Extremes,
    Operand,
    Recipe,
    UnfitError,
    need,
)
from oneflow_iree.checks.fuzz.recipes import PATTERNS
from oneflow_iree.checks.fuzz.recipes.blocks import NETWORKS
from oneflow_iree.checks.fuzz.recipes.control_flow import CONTROL_FLOW
from oneflow_iree.checks.fuzz.script import Script, source_text
from oneflow_iree.ir.types import Array
from oneflow_iree.support.worker import announce

_NAME = re.compile(r"\b[xwvsu]\d+\b")
_STEP_COUNTS = (2, 2, 3, 3, 3, 4, 4, 5, 6, 8)
_SHARE_OF_NETWORKS, _SHARE_WITH_EXTREMES = 0.05, 0.15
_SHARE_WITH_CONTROL_FLOW = 0.25
_SHARE_UNOPTIMISED = 0.125
_SHARE_RETURNED_UNCHANGED = 0.15
_TRIES_FOR_A_STEP = 30
_TRIES_FOR_A_RECIPE = 3


def write_script(seed: int, number: int) -> Script:
    return _Generator(seed, number).write()


def _names_in(step: str) -> list[str]:
    return list(dict.fromkeys(_NAME.findall(step)))


class _Generator:
    def __init__(self, seed: int, number: int) -> None:
        self._seed, self._number = seed, number
        self._draft = Draft(random.Random(f"{seed}/{number}"), self._evaluate)
        kind = random.Random(f"{seed}/{number}/kind").random()
        self._is_network = kind < _SHARE_OF_NETWORKS
        self._has_control_flow = 0 <= kind - _SHARE_OF_NETWORKS < _SHARE_WITH_CONTROL_FLOW
        self._extremes = Extremes.ALL if kind > 1 - _SHARE_WITH_EXTREMES else Extremes.NONE
        self._tolerance = MODEL_TOLERANCE if self._is_network else OP_TOLERANCE
        self._conditioner = Conditioner(self._draft.dice.randrange(2**32), self._tolerance)
        self._copies: dict[str, Copies] = {}
        self._results: list[Operand] = []
        self._used: set[str] = set()
        self._lines: list[str] = []
        self._rejected: Counter[str] = Counter()

    def write(self) -> Script:
        draft = self._draft
        for recipes in self._plan():
            self._add_step(recipes)
        while not self._results:
            self._add_step(RECIPES)
        outputs = [x for x in self._results if x.code not in self._used or draft.chance(0.12)]
        inputs, weights = (
            {
                name: code
                for name, (code, _) in draft.leaves.items()
                if name in self._used and name[0] in prefixes
            }
            for prefixes in ("xu", "ws")
        )
        optimize = not draft.chance(_SHARE_UNOPTIMISED)
        # A step that updates its copy of an input or a weight must leave the original as it was.
        read = (x for x in (*inputs, *weights) if x[0] in "xw")
        unchanged = [x for x in read if draft.chance(_SHARE_RETURNED_UNCHANGED)]
        outputs += [Operand(name, draft.leaves[name][1]) for name in unchanged]
        body = [*self._lines, f"return {', '.join(x.code for x in outputs)}"]
        command = f"oneflow-iree fuzz --seed {self._seed} --only {self._number}"
        comment = command if optimize else f"{command}, with optimize=False"
        source = source_text(comment, inputs, weights, body)
        expected = tuple(x.array for x in outputs)
        return Script(
            self._seed, self._number, source, optimize, expected, self._rejected, self._tolerance
        )

    def _plan(self) -> list[Sequence[Recipe]]:
        """For each step, the recipes to choose among."""
        draft = self._draft
        if self._is_network:
            blocks = draft.choice(*NETWORKS)
            stages = ([blocks, *[RECIPES] * draft.chance(0.35)] for _ in range(draft.between(2, 3)))
            return [recipes for stage in stages for recipes in stage]
        if self._has_control_flow:
            plan: list[Sequence[Recipe]] = [CONTROL_FLOW] * draft.choice(1, 1, 2, 2, 3)
            plan += [RECIPES] * draft.between(0, 3)
            draft.dice.shuffle(plan)
            return plan
        count = draft.choice(*_STEP_COUNTS)
        if not draft.chance(0.25):
            return [RECIPES] * count
        pattern = [stage for stage in draft.choice(*PATTERNS) if draft.chance(0.85)]
        return [*[RECIPES] * draft.choice(0, 0, 1), *pattern, *[RECIPES] * draft.choice(0, 1, 2)]

    def _add_step(self, recipes: Sequence[Recipe]) -> None:
        draft = self._draft
        for _ in range(_TRIES_FOR_A_STEP // _TRIES_FOR_A_RECIPE):
            recipe = draft.dice.choices(recipes, [x.share for x in recipes])[0]
            for _ in range(_TRIES_FOR_A_RECIPE):
                draft.focus = None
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

    def _run(self, step: str, is_exact: bool) -> list[Copies]:
        *statements, expression = step.split("; ")
        code, leaves = "\n".join([*statements, f"result = {expression}"]), self._draft.leaves
        operands = {x: self._copies.get(x) or [leaves[x][1]] * COPIES for x in _names_in(step)}
        return self._conditioner.run(code, operands, is_exact, self._draft.spikes)

    def _evaluate(self, step: str, is_exact: bool) -> list[Array]:
        return [copies[0] for copies in self._run(step, is_exact)]

    def _try(self, recipe: Recipe) -> None:
        draft = self._draft
        draft.spikes = self._extremes & recipe.extremes
        need(not draft.focus or Extremes.of(draft.focus.array) in draft.spikes)
        announce("eager", detail=recipe.name)  # It may end the process.
        *statements, expression = (step := recipe.write(draft)).split("; ")
        names, results = _names_in(step), self._run(step, recipe.is_exact)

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

"""The sizes at which a program is most likely to depart from its formulas."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator, Mapping

from oneflow_iree.formulas import Condition, Formula, evaluate

Sizes = dict[str, int]

_LARGEST = 2**31
_NEARBY = 64
# In two stages, so that a loop over blocks is refused before it is unrolled thousands of times.
_FAR = (4100, 270_002)


def small_sizes(usual: Sizes, steps: Mapping[str, int]) -> Iterator[Sizes]:
    yield from ({**usual, name: steps[name]} for name in usual)
    yield {name: (index + 2) * steps[name] for index, name in enumerate(usual)}


def far_sizes(
    usual: Sizes, name: str, step: int, is_allowed: Callable[[Sizes], bool]
) -> Iterator[Sizes]:
    """They show bounds that no log has: OneFlow clamps `x[:512]` before it records the slice."""
    reached = usual[name]
    for target in _FAR:
        sizes = range(reached, max(target, 4 * reached), step)
        size = last_of(sizes, lambda size: is_allowed({**usual, name: size}))
        if size > reached:
            yield {**usual, name: (reached := size)}


def last_of(sizes: range, holds: Callable[[int], bool]) -> int:
    """The last size that `holds`, given that the first does."""
    return sizes[bisect.bisect(sizes, False, lo=1, key=lambda size: not holds(size)) - 1]


def counterexamples(
    condition: Condition, usual: Sizes, is_allowed: Callable[[Sizes], bool]
) -> Iterator[Sizes]:
    """For each name, the nearest sizes on each side at which `condition` fails, and far ones."""
    margin = condition.left - condition.right
    for name in sorted(margin.names if isinstance(margin, Formula) else ()):
        start = usual[name]

        def sign_at(size: int, name: str = name) -> int:
            try:
                value = evaluate(margin, {**usual, name: size})
            except ZeroDivisionError:
                return 0
            return int(value > 0) - int(value < 0)

        crossings = [
            side[
                min(
                    bisect.bisect(side, 0, key=lambda x: sign_at(x) != sign_at(start)),
                    len(side) - 1,
                )
            ]
            for side in (range(start, 0, -1), range(start, _LARGEST))
        ]
        centres = [start, *crossings]
        near = {
            x + offset for x in centres for offset in range(-_NEARBY, _NEARBY + 1) if x + offset > 0
        }
        failing = [
            size
            for size in sorted(near, key=lambda size: abs(size - start))
            if is_allowed(sizes := {**usual, name: size}) and not condition.holds(sizes)
        ]
        for side in ([x for x in failing if x < start], [x for x in failing if x > start]):
            yield from ({**usual, name: size} for size in dict.fromkeys([*side[:1], *side[-1:]]))

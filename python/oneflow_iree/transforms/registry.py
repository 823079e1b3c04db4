"""The passes by name, the default pipeline that follows from them, and its first pass."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from enum import Enum, auto

from oneflow_iree.ir import Builder, Graph, Trait
from oneflow_iree.ops import OPS
from oneflow_iree.ops.canonical import CANONICALIZERS
from oneflow_iree.toolchain.target import Target
from oneflow_iree.transforms.rewrite import Rewrite, Rewriter, Rule, apply_rules, sweep


class Stage(Enum):
    """The parts of the default pipeline, in order."""

    CLEANUP = auto()
    """Simplifies and folds. Quantisation looks for layers in what this leaves."""
    FUSION = auto()
    """The last that suits any target. A bundle stores what this leaves."""
    CPU = auto()
    """Layouts and kernels that suit only a CPU."""


PASSES: dict[str, Pass] = {}


class Pass:
    """Rewrite rules that run together. Making one registers it, as `oneflow-opt --NAME` too.

    Each of `places` is a stage of the default pipeline and a number: within a stage, lower numbers
    run first. If it is `optional`, a user can leave it out with `disable=[name]`.
    """

    def __init__(
        self, name: str, effect: str, *places: tuple[Stage, int], optional: bool = False
    ) -> None:
        assert name not in PASSES, f"there are two passes called {name}"
        self.name, self.effect, self.places, self.optional = name, effect, places, optional
        self.rules: list[Rule] = []
        PASSES[name] = self

    def rule(self, *roots: str | Trait) -> Callable[[Rewrite], Rewrite]:
        """Add a rule for the ops with one of these names or traits; without any, for every op."""
        for name in (root for root in roots if isinstance(root, str)):
            assert name in OPS, f"there is no op {name}"
            is_seen = name not in CANONICALIZERS
            assert is_seen, f"canonicalize leaves no {name}; match the canonical op"

        def register(rewrite: Rewrite) -> Rewrite:
            self.rules.append(Rule(rewrite, roots))
            return rewrite

        return register

    def run(
        self, graph: Graph, target: Target | None = None, disable: Collection[str] = ()
    ) -> None:
        """Edit `graph` in place, without the rules that `disable` names."""
        apply_rules(graph, [x for x in self.rules if set(x.names).isdisjoint(disable)], target)


def _rewrite_spelling(rewriter: Rewriter) -> None:
    op = rewriter.op
    op.verify()  # An error should name the op as the program spells it.
    rewriter.replace(CANONICALIZERS[op.name](Builder.in_front_of(op), op))


_FIRST = Pass(
    "canonicalize", "Leave one add, reduce, matmul and conv. It runs before any other pass."
)
_FIRST.rules.append(Rule(_rewrite_spelling, tuple(CANONICALIZERS)))


def canonical(graph: Graph) -> Graph:
    """`graph` as the lowering takes it. Dead ops stay, so that it refuses wrong ones too."""
    if any(op.name in CANONICALIZERS for op in graph.ops()):
        graph = graph.copy()
        sweep(graph, _FIRST.rules)
    return graph


def pipeline(*stages: Stage) -> tuple[str, ...]:
    """The default passes of these stages, in order. Without `stages`, of all of them."""
    places = sorted(
        (stage.value, number, name)
        for name, declared in PASSES.items()
        for stage, number in declared.places
        if stage in (stages or Stage)
    )
    return tuple(name for _, _, name in places)


def optional_passes() -> list[str]:
    """Those that a user can disable, in the order in which they run."""
    return [name for name in dict.fromkeys(pipeline()) if PASSES[name].optional]


def run_passes(
    graph: Graph,
    names: Iterable[str],
    target: Target | None = None,
    after_pass: Callable[[str, Graph], None] | None = None,
    disable: Collection[str] = (),
) -> Graph:
    """A copy after `canonicalize` and the named passes. The target is by default this machine."""
    graph = graph.copy()
    for name in (_FIRST.name, *(name for name in names if name != _FIRST.name)):
        PASSES[name].run(graph, target, disable)
        if after_pass:
            after_pass(name, graph)
    return graph

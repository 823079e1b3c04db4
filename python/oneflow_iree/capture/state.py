"""Tells a module that keeps state from one that only keeps a cache or a record.

A program that changes its modules' attributes is traced twice over. It has no state if the second
call computes the same from its inputs as the first did from its own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from oneflow_iree.dialect.records import Listing
from oneflow_iree.errors import Error


def check_stateless(listing: Listing, weight_key: Callable[[str], object], changed: str) -> None:
    """The listing has both calls' inputs and outputs. `weight_key` is equal for equal variables."""
    numbers: dict[object, int] = {}
    inputs, outputs = _halves(listing.inputs), _halves(listing.outputs)

    def computed(own_inputs: Sequence[str], own_outputs: Sequence[str]) -> list[int]:
        """A number for each output, which is the same for the same computation."""
        keys: dict[str, object] = {name: name for name in listing.inputs}
        keys |= {name: ("input", index) for index, name in enumerate(own_inputs)}
        values = {name: numbers.setdefault(key, len(numbers)) for name, key in keys.items()}
        for op in listing.ops:
            is_variable = op.name == "variable"
            settings = (
                weight_key(op.attributes["op_name"])
                if is_variable
                else repr(sorted(op.attributes.items()))
            )
            key = (op.name, settings, tuple(values[name] for name in op.operands))
            for index, name in enumerate(op.results):
                values[name] = numbers.setdefault((key, index), len(numbers))
        return [values[name] for name in own_outputs]

    if computed(inputs[0], outputs[0]) != computed(inputs[1], outputs[1]):
        raise stateful(changed)


def stateful(changed: str) -> Error:
    return Error(
        f"the program changes '{changed}', so that its next call gives another result, but a "
        "compiled model keeps no state; pass the state in, and return its new value",
    )


def _halves(names: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
    return names[: len(names) // 2], names[len(names) // 2 :]

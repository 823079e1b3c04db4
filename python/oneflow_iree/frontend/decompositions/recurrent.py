"""RNN, LSTM and GRU layers as loops. OneFlow would record the ops of each step."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oneflow_iree.frontend.capture.call import current_call
from oneflow_iree.frontend.capture.draws import current_stream
from oneflow_iree.frontend.decompositions.control_flow import scan
from oneflow_iree.frontend.decompositions.registry import decomposes
from oneflow_iree.frontend.framework import import_oneflow, is_oneflow_tensor, is_tracing
from oneflow_iree.support.errors import Error

_STEPS_OF_A_BLOCK = 8

State = tuple[Any, ...]
"""The hidden state, and for an LSTM then the cell's."""
Cell = Callable[[Any, Any, State], State]
"""Takes the projections of the input and of the hidden state, and the state."""

_ARGUMENTS = "input hx params has_biases num_layers dropout train bidirectional batch_first"


class _Weights(NamedTuple):
    """Of one direction of one layer."""

    input: Any
    hidden: Any
    input_bias: Any = None
    hidden_bias: Any = None
    projection: Any = None


def _lstm(from_input: Any, from_hidden: Any, state: State) -> State:
    admit, forget, candidate, emit = (from_hidden + from_input).chunk(4, 1)
    cell = forget.sigmoid() * state[1] + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell


def _gru(from_input: Any, from_hidden: Any, state: State) -> State:
    x, h = from_input.chunk(3, 1), from_hidden.chunk(3, 1)
    reset, update = (h[0] + x[0]).sigmoid(), (h[1] + x[1]).sigmoid()
    candidate = (x[2] + h[2] * reset).tanh()
    return ((state[0] - candidate) * update + candidate,)


_CELLS: dict[str, Cell] = {
    "lstm": _lstm,
    "gru": _gru,
    "rnn_tanh": lambda x, h, _: ((h + x).tanh(),),
    "rnn_relu": lambda x, h, _: ((h + x).relu(),),
}


def _recurrent(cell: Cell, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip(_ARGUMENTS.split(), args, strict=False)) | kwargs
    x: Any = given.get("input")
    if not (is_oneflow_tensor(x) and x.ndim == 3):  # A packed sequence.
        return original(*args, **kwargs)
    if given["train"] and given["dropout"] and given["num_layers"] > 1 and current_stream():
        return _with_dropout(functools.partial(_recurrent, cell, original), given)
    if not is_tracing():
        return original(*args, **kwargs)
    call = current_call()
    found = call.type_of(x)
    is_static = isinstance(found.sizes[int(given["batch_first"])], int)
    if found.is_empty or (call.is_straight and is_static):
        return original(*args, **kwargs)
    return _layers(cell, **given)


for _name, _cell in _CELLS.items():
    decomposes(f"_C.{_name}", in_eager=True)(functools.partial(_recurrent, _cell))


def _with_dropout(run: Callable[..., Any], given: dict[str, Any]) -> tuple[Any, ...]:
    """One layer at a time, since OneFlow's C++ would draw the masks between them itself."""
    flow, x, hx, params = import_oneflow(), given["input"], given["hx"], list(given["params"])
    count, directions = given["num_layers"], 1 + given["bidirectional"]
    size, finals = len(params) // count, []
    for layer in range(count):
        rows = slice(layer * directions, (layer + 1) * directions)
        own = {
            "input": flow._C.dropout(x, given["dropout"]) if layer else x,
            "hx": hx[rows] if is_oneflow_tensor(hx) else [start[rows] for start in hx],
            "params": params[layer * size : (layer + 1) * size],
            "num_layers": 1,
        }
        x, *states = run(*[(given | own)[name] for name in _ARGUMENTS.split()])
        finals.append(states)
    return x, *(flow.cat(column) for column in zip(*finals, strict=True))


def _layers(
    cell: Cell,
    input: Any,
    hx: Any,
    params: Sequence[Any],
    has_biases: bool,
    num_layers: int,
    bidirectional: bool,
    batch_first: bool,
    **_: Any,
) -> tuple[Any, ...]:
    flow, directions = import_oneflow(), 1 + bidirectional
    starts = [hx] if is_oneflow_tensor(hx) else hx
    weights = _grouped(params, num_layers * directions, has_biases)
    x, finals = input.transpose(0, 1) if batch_first else input, list[State]()
    for first in range(0, len(weights), directions):
        states = [tuple(start[first + i] for start in starts) for i in range(directions)]
        states, x = _layer(cell, x, states, weights[first : first + directions])
        finals += states
    stacked = (flow.cat([h.unsqueeze(0) for h in column]) for column in zip(*finals, strict=True))
    return x.transpose(0, 1) if batch_first else x, *stacked


def _grouped(params: Sequence[Any], count: int, has_biases: bool) -> list[_Weights]:
    size, rest = divmod(len(params), count)
    if rest or size - 2 * has_biases not in (2, 3):
        raise Error(f"{count} recurrent layers and directions cannot have {len(params)} weights")
    groups = (params[first : first + size] for first in range(0, len(params), size))
    return [_Weights(*(x if has_biases else [*x[:2], None, None, *x[2:]])) for x in groups]


def _layer(
    cell: Cell, x: Any, states: Sequence[State], weights: Sequence[_Weights]
) -> tuple[list[State], Any]:
    """Both directions share one loop, since each step of a loop has a cost of its own."""
    flow = import_oneflow()
    linear = flow.nn.functional.linear

    def advanced(state: State, from_input: Any, own: _Weights) -> State:
        hidden, *rest = cell(from_input, linear(state[0], own.hidden, own.hidden_bias), state)
        return hidden if own.projection is None else linear(hidden, own.projection), *rest

    def step(before: Sequence[State], rows: Sequence[Any]) -> tuple[list[State], list[Any]]:
        after = [advanced(*each) for each in zip(before, rows, weights, strict=True)]
        return after, [state[0] for state in after]

    def in_order(sequences: Sequence[Any]) -> list[Any]:
        return [sequences[0], *(flow.flip(backward, [0]) for backward in sequences[1:])]

    projected = [linear(x, own.input, own.input_bias) for own in weights]
    finals, outputs = _scan_in_blocks(step, states, in_order(projected))
    return finals, flow.cat(in_order(outputs), 2) if len(outputs) > 1 else outputs[0]


def _scan_in_blocks(step: Callable[..., Any], carry: Any, xs: list[Any]) -> tuple[Any, list[Any]]:
    """A turn of a loop costs as much as a small cell, so a static length goes in blocks."""
    flow, length = import_oneflow(), current_call().type_of(xs[0]).sizes[0]
    if not isinstance(length, int) or length < 2 * _STEPS_OF_A_BLOCK:
        return scan(step, carry, xs)

    def block(carry: Any, rows: Sequence[Any]) -> tuple[Any, list[Any]]:
        ys = []
        for index in range(rows[0].shape[0]):
            carry, y = step(carry, [x[index] for x in rows])
            ys.append([x.unsqueeze(0) for x in y])
        return carry, [flow.cat(column) for column in zip(*ys, strict=True)]

    count, rest = divmod(length, _STEPS_OF_A_BLOCK)
    whole = [x[: length - rest].reshape(count, _STEPS_OF_A_BLOCK, *x.shape[1:]) for x in xs]
    carry, ys = scan(block, carry, whole)
    ys = [y.flatten(0, 1) for y in ys]
    if rest:
        carry, last = block(carry, [x[length - rest :] for x in xs])
        ys = [flow.cat(pair) for pair in zip(ys, last, strict=True)]
    return carry, ys

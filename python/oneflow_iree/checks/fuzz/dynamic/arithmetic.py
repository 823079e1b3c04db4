"""What Python code computes from sizes: integers, floats and conditions.

Each table gives how often a form is chosen, by how common it is in models and data pipelines, and
not by whether it compiles. In a form, `{k}` and `{j}` are numbers, `{c}` is a small constant, and
`{b}` and `{e}` are bounds.
"""

from __future__ import annotations

from collections.abc import Callable

from oneflow_iree.checks.fuzz.dynamic.draft import MOST_ELEMENTS, Draft, Number, Tensor, UnfitError

_LARGEST_INTEGER = 1e14

_SIZES_OF_AN_AXIS = (
    (12, "{x}.shape[{a}]"),
    (6, "{x}.size({a})"),
    (2, "{x}.shape[{from_end}]"),
    (2, "int({x}.shape[{a}])"),
    (1, "{x}.size()[{a}]"),
    (1, "list({x}.shape)[{a}]"),
)
_OTHER_SIZES = (
    (12, "len({x})"),
    (5, "{x}.numel()"),
    (1, "{x}.nelement()"),
    (1, "{x}.shape.numel()"),
    (1, "math.prod({x}.shape)"),
    (1, "int(np.prod({x}.shape))"),
    (0.5, "max({x}.shape)"),
)

# The last of each is a bound on the result, from the bound on `k` and the other operand.
_Bound = Callable[[float, float], float]
_INTEGERS: tuple[tuple[float, tuple[str, _Bound]], ...] = tuple(
    (share, (form, bound))
    for bound, forms in (
        (
            lambda k, other: k + other,
            (
                (5, "{k} + 1"),
                (6, "{k} - 1"),
                (3, "{k} + {c}"),
                (3, "{k} - {c}"),
                (1, "{b} - {k}"),
                (2, "{k} + {j}"),
                (2, "{k} - {j}"),
                (2, "({k} + {c} - 1) // {c} * {c}"),
                (3, "max({k}, {b})"),
                (2, "max({k} // {c}, 1)"),
                (1, "max({k} - {b}, 0)"),
                (1, "abs({k} - {b})"),
                (0.5, "{k} | 1"),
                (0.3, "{k} ^ {c}"),
                (0.5, "({k} + 7) & ~7"),
            ),
        ),
        (
            lambda k, other: k,
            (
                (10, "{k} // {c}"),
                (3, "({k} + {c} - 1) // {c}"),
                (1, "-(-{k} // {c})"),
                (2, "{k} // {c} * {c}"),
                (1, "{k} - {k} % {c}"),
                (1, "({k} - {c}) // 2 + 1"),
                (1, "{k} // {j}"),
                (0.5, "divmod({k}, {c})[0]"),
                (1, "min({k}, {j})"),
                (1, "{k} >> 1"),
                (2, "int({k})"),
                (2, "int({k} * {fraction})"),
                (1, "int({k} / {c})"),
                (1, "round({k} * {fraction})"),
                (2, "math.ceil({k} / {c})"),
                (0.5, "math.floor({k} * {fraction})"),
                (1, "int(math.sqrt({k}))"),
                (0.3, "math.isqrt({k})"),
                (0.5, "int(np.ceil({k} / {c}))"),
                (0.3, "len(range(0, {k}, {c}))"),
            ),
        ),
        (
            lambda k, other: max(other, 64),
            (
                (5, "{k} % {c}"),
                (1, "{k} % {b}"),
                (2, "-{k} % {c}"),
                (5, "min({k}, {b})"),
                (0.5, "{k} & 1"),
                (1, "{k} & 63"),
                (0.3, "math.gcd({k}, {c})"),
                (0.3, "{k}.bit_length()"),
                (0.3, "int(np.clip({k}, 1, {b}))"),
                (0.3, "int(np.minimum({k}, {b}))"),
            ),
        ),
        (lambda k, other: k * other, ((4, "{k} * {c}"), (2, "{k} * {j}"))),
        (
            lambda k, other: 2 * k + 2,
            ((3, "2 * {k}"), (0.5, "{k} << 1"), (0.5, "2 ** math.ceil(math.log2({k}))")),
        ),
        (lambda k, other: k * k, ((0.5, "{k} ** 2"), (0.5, "{k} * ({k} - 1) // 2"))),
    )
    for share, form in forms
)
_FLOATS = (
    (5, "math.sqrt({k})"),
    (3, "{k} ** -0.5"),
    (2, "{k} ** 0.5"),
    (3, "1.0 / {k}"),
    (3, "float({k})"),
    (2, "{k} / {b}"),
    (2, "{k} * {fraction}"),
    (1, "{k} / {j}"),
    (1, "{k} + 1e-6"),
    (1, "1 / math.sqrt({k})"),
    (1, "math.log({k} + 1)"),
    (0.5, "math.log2({k})"),
    (0.5, "min(1.0, {k} / {b})"),
    (1, "float(np.sqrt({k}))"),
    (0.3, "math.exp(-{k} / {b})"),
)
_CONDITIONS = (
    (6, "{k} == {b}"),
    (2, "{k} != {b}"),
    (6, "{k} > {b}"),
    (3, "{k} < {b}"),
    (2, "{k} >= {b}"),
    (2, "{k} <= {b}"),
    (2, "{k} == 1"),
    (2, "{k} == 0"),
    (1, "not {k}"),
    (1, "{k}"),
    (3, "{k} % {c} == 0"),
    (2, "{k} % {c}"),
    (1, "{b} <= {k} < {b} + {c}"),
    (1, "{k} > {b} and {j} % 2"),
    (1, "{k} < {b} or {k} > {e}"),
    (2, "{k} == {j}"),
    (1, "{k} < {j}"),
    (2, "{k} in {{{b}, {e}}}"),
    (1, "{k} in ({b}, {e})"),
    (1, "{k} not in [{b}, {e}]"),
    (1, "{k} in {{{b}: 'short', {e}: 'long'}}"),
    (0.5, "{k} in range({b}, {b} + {c})"),
    (1, "{k} & ({k} - 1) == 0"),
    (1, "{k} & 63 == 0"),
    (1, "{k} / {c} > {b}"),
    (0.5, "float({k}) == {b}.0"),
    (0.5, "math.sqrt({k}).is_integer()"),
    (0.5, "math.log10({k} + 1) > {c} / 2"),
    (0.5, "np.array([{k}, {j}]).max() == {b}"),
    (0.5, "np.isin({k}, [{b}, {e}])"),
    (0.3, "str({k}) == '{b}'"),
    (0.3, "f'{{{k}}}'.endswith('00')"),
)
_CHOICES = (
    (3, "{c} if {condition} else 1"),
    (2, "{k} if {condition} else {b}"),
    (1, "{k} + ({condition_as_bool})"),
    (1, "{k} or 1"),
    (2, "{{{b}: 2, {e}: 3}}.get({k}, 1)"),
    (1, "[1, 2, 4][{k} % 3]"),
    (1, "next((size for size in sorted([{b}, {e}]) if size >= {k}), {k})"),
    (0.5, "bisect.bisect(sorted([{b}, {e}]), {k}) + 1"),
    (0.5, "len({{{k}, {b}, {e}}})"),
)


class _Fields(dict[str, object]):
    """Draws each field of a form when it is first needed."""

    def __init__(self, d: Draft, k: Number) -> None:
        super().__init__(k=k.code)
        self._d, self.most = d, 8.0

    def __missing__(self, name: str) -> object:
        d = self._d
        if name == "j":
            other = d.named(_start(d))
            self[name], self.most = other.code, max(self.most, other.most)
        elif name == "fraction":
            self[name] = d.choice(0.1, 0.15, 0.25, 0.3, 0.5, 0.7, 0.75, 0.8, 0.9)
        elif name.startswith("condition"):
            self[name] = condition(d) if name == "condition" else f"bool({condition(d)})"
        else:
            self[name] = constant = d.small() if name == "c" else d.bound()
            self.most = max(self.most, constant)
        return self[name]


def size_of(d: Draft, x: Tensor, axis: int) -> Number:
    if axis >= d.rank(x):  # Eager aborts on `size(0)` of a scalar.
        raise UnfitError
    if axis == 0 and d.chance(0.25):
        return Number(f"len({x})", x.most)
    form = d.weighted(_SIZES_OF_AN_AXIS)
    return Number(form.format(x=x, a=axis, from_end=axis - d.rank(x)), x.most)


def _start(d: Draft) -> Number:
    if d.numbers and d.chance(0.4):
        return d.choice(*d.numbers)
    x = d.choice(*[x for x in d.tensors if x.axes])
    if d.chance(0.35):
        return Number(d.weighted(_OTHER_SIZES).format(x=x), x.most)
    return size_of(d, x, d.axis(x))


def integer(d: Draft, start: Number | None = None) -> Number:
    number = d.named(start or _start(d))
    for _ in range(d.choice(0, 0, 1, 1, 1, 1, 2, 2)):
        form, bound = d.weighted(_INTEGERS)
        fields = _Fields(d, number)
        number = d.named(Number(form.format_map(fields), bound(number.most, fields.most)))
        if number.most > _LARGEST_INTEGER:
            raise UnfitError
    return number


def extent(d: Draft, start: Number | None = None) -> Number:
    """An integer that can be the size of a tensor."""
    number = integer(d, start)
    if number.most > MOST_ELEMENTS or d.value(number.code) < 1:
        raise UnfitError
    return number


def scalar(d: Draft) -> str:
    """An integer or a float, ready to be an operand."""
    number = integer(d)
    if d.chance(0.55):
        return number.code
    name = f"f{len(d.lines)}"
    d.add(f"{name} = {d.weighted(_FLOATS).format_map(_Fields(d, number))}")
    return name


def condition(d: Draft) -> str:
    if d.chance(0.06):
        x = d.choice(*[x for x in d.tensors if x.axes])
        shape = list(d.value(x.code).shape)
        shape[d.axis(x)] = d.bound()
        forms = ("{x}.shape == {s}", "tuple({x}.shape) in {{{s}}}", "list({x}.size()) == list({s})")
        return d.choice(*forms).format(x=x, s=tuple(shape))
    number = d.named(_start(d)) if d.chance(0.6) else integer(d)
    return d.weighted(_CONDITIONS).format_map(_Fields(d, number))


def chosen(d: Draft) -> Number:
    """An integer that a branch or a look-up picks."""
    number = d.named(_start(d))
    fields = _Fields(d, number)
    return d.named(Number(d.weighted(_CHOICES).format_map(fields), number.most + fields.most))

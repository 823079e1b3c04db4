"""Bugs whose workarounds need what only a rule knows. Search for a name to find its place."""

from __future__ import annotations

from oneflow_iree.backend.iree.known_bug import IN_RULE, KnownBug

BUGS = (
    KnownBug(
        "constant-terms",
        "A term of a sum or product that is known to be constant is taken once, not at each step.",
        "lambda x=f32(6, 3): flow.ones_like(x).sum(1)",
        IN_RULE,
        releases="3.8.0 3.14.0",
    ),
    KnownBug(
        "reduction-without-input",
        "A tensor that needs no input is put on the stack to be reduced to one element.",
        "lambda x=f32(3): flow.arange(9000).float().max() + x",
        IN_RULE,
        releases="3.14.0",
    ),
    KnownBug(
        "sum-of-products",
        "A sum of products is taken for a matmul, and its operands are packed, at times on the "
        "stack.",
        "lambda x=f32(7, 2, 2), a=f32(1, 2, 2), b=f32(7, 2): "
        "(s := (x * a).sum(2), F.leaky_relu(s + b, 0.2))",
        IN_RULE,
        releases="3.14.0",
    ),
    KnownBug(
        "transposed-argmax",
        "A reduction loses one of its two results when a transpose is folded into it.",
        "lambda x=f32(3, 4, 5): x.argmax(2).t() + 1",
        IN_RULE,
        releases="3.14.0",
    ),
    KnownBug(
        "pool-indices",
        "A max pool and the search for its indices are fused, and then cannot be distributed.",
        "lambda x=f32(2, 3, 8, 8): F.max_pool2d(x, 2, return_indices=True)",
        IN_RULE,
        caveat="No pin has failed this reproducer with AVX2; the bug may need another processor.",
    ),
    KnownBug(
        "scan-fusion",
        "Fusions assume that no result is indexed by a loop that reduces, as that of a scan is.",
        "lambda x=f32(3, 4, 5): x.transpose(0, 2).cumsum(1).transpose(0, 1) + 1",
        IN_RULE,
        releases="3.14.0",
    ),
    KnownBug(
        "loop-schedule",
        "An op that feeds a loop may be scheduled with one that follows it. And the result of an "
        "inner loop may lose its fence, and be read too early, as on 3.11.0.",
        "lambda x=f32(33): ((y := x.round()).exp() > 2, y.exp(), flow.searchsorted(y.sort()[0], "
        "1))",
        IN_RULE,
        releases="3.8.0 3.14.0",
        hidden_by=["shared-buffer", "updated-and-returned"],
    ),
    KnownBug(
        "one-element-slice",
        "A single element that is picked becomes a 0-d slice, to which a reshape adds too many "
        "axes.",
        "lambda x=f32(5): F.pad(x[2].reshape(1, 1), (1, 1, 1, 1)) * 2",
        IN_RULE,
        releases="3.8.0 3.14.0",
    ),
    KnownBug(
        "unit-step",
        "A step along an axis of one element can crash the compiler.",
        "lambda x=f32(2, 1, 3, 4): x[::2]",
        IN_RULE,
        releases="3.8.0",
    ),
    KnownBug(
        "gather-from-sparse-slice",
        "A gather does not compile if it reads a slice whose neighbouring elements lie apart.",
        "lambda x=f32(40, 50, 4): x[:, :, 3].flip(0)",
        IN_RULE,
        releases="3.14.0",
    ),
    KnownBug(
        "gather-from-fewer-axes",
        "A gather does not compile if its source has fewer axes than it has loops.",
        "lambda a=f32(9, 9301), b=f32(9301, 17): a @ b",
        IN_RULE,
        releases="20241104.1068",
        hidden_by=["strided-matmul-kernel"],
    ),
    KnownBug(
        "update-in-place",
        "A tensor is updated in place even while the same dispatch has yet to read it.",
        "lambda x=f32(400): flow._C.slice_update(y := x + 1, y[:-1] * 2, [1], [400], [1])",
        IN_RULE,
        releases="3.8.0 3.14.0",
        hidden_by=["updated-and-returned"],
    ),
    KnownBug(
        "scatter-operands",
        "What computes a scatter's indices and updates is fused into it, and held on the stack.",
        "lambda x=f32(9, 64), i=i64(9000), v=f32(9000, 64): flow.index_add(x, 0, i, v.relu())",
        IN_RULE,
        releases="3.14.0",
    ),
    KnownBug(
        "freed-constant",
        "A loop frees each value that it has carried, even one of the module's constants. Any "
        "later use of a constant then fails.",
        'lambda x=f32("n", 4): ofi.scan(lambda h, r: ((flow.zeros(4), h[0] * r + h[1]), ()), '
        "(flow.zeros(4), x[1]), x)[0][1] + flow.arange(4.0).cumsum(0)",
        IN_RULE,
        releases="3.14.0",
    ),
    KnownBug(
        "size-of-one-side",
        "One side of a branch views a tensor at a static size, and the other side takes that size "
        "for it too.",
        'lambda x=f32("n", 2): ofi.cond(x.sum() > 999, lambda y: y.reshape(99, 2).flip(0).sum(0), '
        "lambda y: y.flip(0).sum(0), ofi.cond(x.sum() > 998, lambda: flow.ones(99, 2) * x[0], "
        "lambda: x * 3))",
        IN_RULE,
        releases="3.14.0",
    ),
    KnownBug(
        "given-by-both-sides",
        "If both sides of a branch give one tensor, as different results, the second side uses a "
        "size that only the first has worked out. That does not compile.",
        "lambda x=f32(4): ofi.cond(x[0] > 0, lambda y: (y, flow.zeros(4)), "
        "lambda y: (flow.zeros(4), y), x)",
        IN_RULE,
        releases="3.14.0",
    ),
    KnownBug(
        "endless-elision",
        "If a loop in a branch starts from filled tensors, and only the size of its result is "
        "used, the pass that drops needless waits adds more, until the compiler gives up.",
        'lambda x=f32("n"): flow.ones(len(ofi.cond(x[0] > 0, lambda y: y.topk(3, 0)[0], '
        "lambda y: y, x)))",
        IN_RULE,
        releases="3.14.0",
    ),
    KnownBug(
        "moved-register",
        "If two tensors of a loop share an allocation, moving it into the second one's register "
        'may empty the first one\'s. The call then fails with "ref is null".',
        "lambda x=f32(2, 8), c=f32(8): ofi.scan(lambda c, r: (c * r, (c + r, c - r)), c, x)[1]",
        IN_RULE,
        releases="3.11.0",
        caveat="It depends on which registers are chosen. A bidirectional LSTM over 19 steps fails "
        "without the workaround, but this does not.",
    ),
    KnownBug(
        "unread-carry",
        "The compiler crashes on a while loop that gives a value which its body does not read.",
        "lambda x=f32(4), n=i64(1): ofi.while_loop(lambda i, *_: i < n[0] + 2, "
        "lambda i, last, _: (i + 1, (x * i).sigmoid(), last), 0, x, x)[2]",
        IN_RULE,
        releases="3.11.0",
    ),
    KnownBug(
        "carried-size",
        "The compiler crashes on a while loop if the size of a value that it carries is worked out "
        "in one way before the loop, and in another way inside it.",
        "lambda x=f32(4): ofi.while_loop(lambda a, b: b.sum() < 9, lambda a, b: (y, a.abs() + 9), "
        "y := ofi.cond(x[0] > 0, lambda z: z[:2] + 1, lambda z: z + 2, x), y)[1]",
        IN_RULE,
        releases="3.8.0 3.14.0",
    ),
    KnownBug(
        "dynamic-fusion",
        "Some fusions need static sizes, as to keep a whole axis on the stack. The driver then "
        "compiles again without any fusion.",
        'lambda x=f32(1, "k"), y=f32("n", "k"): (p := x @ y.T, F.silu(p).softmax(1) * 2, '
        "p.abs().log1p())",
        IN_RULE,
        caveat="No pin has failed this reproducer with AVX2; the bug may need another processor.",
    ),
)

_FUSIONS = (
    *("constant-terms", "reduction-without-input", "sum-of-products", "transposed-argmax"),
    *("pool-indices", "scan-fusion", "one-element-slice", "gather-from-sparse-slice"),
    "scatter-operands",
)
FUSION_BUGS = tuple(bug for bug in BUGS if bug.name in _FUSIONS)

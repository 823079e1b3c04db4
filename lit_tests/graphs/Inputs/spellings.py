"""Programs that gather and then scatter, by whether `--fuse-gather-scatter` must fuse them."""

import oneflow as flow

from oneflow_iree.testing import f32, f64, i32, i64

N, E = 37, 90


def ids(*shape, below=N):
    return i64(*shape, low=0, high=below)


def summed(x, targets, messages):
    return flow.index_add(flow.zeros_like(x), 0, targets, messages)


def by_expanded_index(x, edges, weights):
    messages = x[edges[0]] * weights.view(-1, 1)
    index = edges[1].unsqueeze(1).expand_as(messages)
    return flow.scatter_add(flow.zeros_like(x), 0, index, messages)


def by_repeated_index(x, sources, targets):
    sources, targets = (each.view(-1, 1).repeat(1, x.shape[1]) for each in (sources, targets))
    return flow.scatter(flow.ones_like(x), 0, targets, flow.gather(x, 0, sources), reduce="add")


def into_its_own_table(x, sources, targets):
    x = x + 1
    return flow.index_add(x, 0, targets, x.index_select(0, sources), alpha=-0.5)


def bags(table, words, bag):
    vectors = flow.nn.functional.embedding(words, table).flatten(0, 1)
    return flow._C.unsorted_segment_sum(vectors, bag, 0, 5)


def by_coordinates(x, sources, targets):
    return flow.scatter_nd(targets.unsqueeze(1), x[sources], [50, x.shape[1]])


def heads(x, sources, targets, weights):
    return summed(x, targets, weights.unsqueeze(-1) * x[sources])


def heads_split_late(x, sources, targets, weights, signs):
    messages = x[sources].view(E, 3, -1) * weights.unsqueeze(-1)
    return summed(x, targets, messages.flatten(1) * signs.unsqueeze(1))


def many_scales(x, sources, targets, degrees, gains):
    messages = x[sources] * degrees[sources, None] / degrees[targets, None] * gains
    return summed(x, targets, messages * 3 / 7)


def shared_by_a_batch(x, sources, targets, weights):
    return flow.index_add(x, 1, targets, x[:, sources] * weights.unsqueeze(-1))


def edges_for_each_graph(x, sources, targets):
    sources, targets = (each.unsqueeze(-1).expand(2, E, 5) for each in (sources, targets))
    return flow.scatter_add(x * 2, 1, targets, flow.gather(x, 1, sources))


def plain(x, sources, targets):
    return summed(x, targets, x[sources])


def scaled(x, sources, targets, weights):
    return summed(x, targets, x[sources] * weights)


def from_slices(x, edges, weights):
    """Each operand of the kernel starts inside another tensor's memory."""
    return flow.index_add(x[3:], 0, edges[2], x[5:][edges[1]] * weights[1].unsqueeze(1))


def gather_has_another_user(x, sources, targets):
    return summed(x, targets, rows := x[sources]), rows.sum(1)


def product_is_returned(x, sources, targets, weights):
    return summed(x, targets, messages := x[sources] * weights), messages


def index_varies_along_rows(x, sources, targets):
    return flow.scatter_add(x, 0, targets, x[sources])


def part_of_each_row(x, sources, targets):
    index = targets.unsqueeze(1).expand(E, 2)
    return flow.scatter_add(x, 0, index, x[:, :2][sources])


def rows_are_the_divisor(x, sources, targets, weights):
    return summed(x, targets, weights / x[sources])


def other_axis(x, sources, targets):
    return flow.index_add(x, 1, targets, x.index_select(0, sources))


def rows_are_regrouped(x, sources, targets):
    return summed(x[:, :2], targets, x[sources].view(-1, 2))


def sorted_first(descending=False, key=lambda updates: updates):
    def scatter(x, index, updates):
        order = flow.argsort(key(updates), dim=0, descending=descending).long()
        return flow.scatter(x, 0, index.gather(0, order), updates.gather(0, order))

    return scatter


def by_batch_gather(x, sources, targets):
    return flow.index_add(x, 1, targets, flow.batch_gather(x, sources))


def along_columns(x, sources, targets):
    return flow.index_add(x, 1, targets, x.index_select(1, sources))


def by_broadcast_like(x, sources, targets):
    index = flow.broadcast_like(targets.unsqueeze(1), flow.zeros(E, 4), [1])
    return flow.scatter_add(x, 0, index, x[sources])


def onto(base):
    return lambda x, sources, targets: flow.index_add(base(x), 0, targets, x[sources])


def scaled_in_two_shapes(x, sources, targets, first, second):
    rows = (x[sources].view(E, 2, 3) * first).view(E, 3, 2) * second
    return summed(x, targets, rows.view(E, 6))


def scaled_while_flat(x, sources, targets, weights):
    return summed(x, targets, (x[sources].flatten() * weights).view(E, -1))


def transposed_rows(x, sources, targets):
    return flow.index_add(x, 0, targets, x[sources].T)


def each_row_by_two_ids(x, sources, targets):
    return flow.index_add(x[0], 0, targets, flow.gather_nd(x, sources))


def in_another_order(order, other=lambda order: order, axis=0):
    def scatter(x, index, updates):
        first = order(updates).long()
        return flow.scatter(x, axis, index.gather(axis, first), updates.gather(axis, other(first)))

    return scatter


def gathered_across(x, index, updates):
    order = flow.argsort(updates, dim=0).long()
    return flow.scatter(x, 0, index.gather(1, order), updates.gather(1, order))


def ascending(updates):
    return flow.argsort(updates, dim=0)


EDGES = (ids(E), ids(E))
SMALL = (f32(5, 5), ids(5, 5, below=5), f32(5, 5, low=-3, high=3))
FUSED = {
    "expanded_index": (by_expanded_index, f32(N, 70), ids(2, E), f32(E)),
    "repeated_index": (by_repeated_index, f32(N, 4), *EDGES),
    "own_table": (into_its_own_table, f32(300, 263), ids(999, below=300), ids(999, below=300)),
    "bags": (bags, f32(N, 6), i32(3, 4, low=0, high=N), ids(12, below=5)),
    "from_the_end": (by_coordinates, f64(N, 3), i64(E, low=-N, high=N), i64(E, low=-50, high=50)),
    "heads": (heads, f32(N, 3, 17), *EDGES, f32(E, 3)),
    "heads_split_late": (heads_split_late, f32(N, 12), *EDGES, f32(E, 3), f32(E)),
    "many_scales": (many_scales, f32(N, 21), *EDGES, f32(N, low=1, high=9), f32(21)),
    "shared_by_a_batch": (shared_by_a_batch, f32(2, N, 33), *EDGES, f32(2, E)),
    "edges_for_each_graph": (edges_for_each_graph, f32(2, N, 5), ids(2, E), ids(2, E)),
    "vector": (scaled, f32(N), *EDGES, f32(E)),
    "one_node_and_edge": (plain, f32(1, 1), ids(1, below=1), ids(1, below=1)),
    "slices": (from_slices, f32(N + 5, 7), ids(3, E), f32(2, E)),
    "batch_gather": (by_batch_gather, f32(2, N, 3), ids(2, E), ids(E)),
    "columns": (along_columns, f32(3, N), *EDGES),
    "broadcast_like": (by_broadcast_like, f32(N, 4), *EDGES),
    "onto_a_constant": (onto(lambda x: flow.full((N * 4,), 2.0).view(N, 4)), f32(N, 4), *EDGES),
    "onto_an_input": (onto(lambda x: x), f32(N, 2, 3), *EDGES),
    "largest_of_a_column": (sorted_first(), f32(9, 1), ids(20, 1, below=9), f32(20, 1)),
    "largest": (sorted_first(), f32(9, 3), ids(20, 3, below=9), f32(20, 3)),
    "largest_of_a_vector": (sorted_first(), f32(9), ids(8, below=9), f32(8)),
}
KEPT = {
    "gather_has_another_user": (gather_has_another_user, f32(N, 4), *EDGES),
    "product_is_returned": (product_is_returned, f32(N, 4), *EDGES, f32(E, 1)),
    "index_varies_along_rows": (index_varies_along_rows, f32(N, 4), ids(E), ids(E, 4)),
    "part_of_each_row": (part_of_each_row, f32(N, 4), *EDGES),
    "rows_are_the_divisor": (rows_are_the_divisor, f32(N, 4, low=1), *EDGES, f32(E, 4)),
    "other_axis": (other_axis, f32(4, 4), ids(4, below=4), ids(4, below=4)),
    "rows_are_regrouped": (rows_are_regrouped, f32(N, 4), ids(E), ids(2 * E)),
    "scaled_in_two_shapes": (scaled_in_two_shapes, f32(N, 6), *EDGES, f32(2, 1), f32(3, 1)),
    "scaled_while_flat": (scaled_while_flat, f32(N, 2), *EDGES, f32(2 * E)),
    "transposed_rows": (transposed_rows, f32(4, 4), ids(4, below=4), ids(4, below=4)),
    "two_ids": (each_row_by_two_ids, f32(N, N, 2), ids(E, 2), ids(E)),
    "two_orders": (in_another_order(ascending, lambda x: x.flip(0)), *SMALL),
    "gathered_across": (gathered_across, *SMALL),
    "sorted_across": (in_another_order(lambda x: flow.argsort(x, dim=1)), *SMALL),
    "order_transposed": (in_another_order(lambda x: ascending(x).T), *SMALL),
    "keys_transposed": (in_another_order(lambda x: ascending(x.T)), *SMALL),
    "keys_truncated": (in_another_order(lambda x: ascending(x.long())), *SMALL),
    "first_of_the_order": (in_another_order(lambda x: ascending(x)[:3]), *SMALL),
    "integers": (plain, i32(N, 4), *EDGES),
    "smallest": (sorted_first(descending=True), f32(3), ids(8, below=3), f32(8)),
    "sorted_by_another_key": (sorted_first(key=flow.abs), f32(3), ids(8, below=3), f32(8)),
}

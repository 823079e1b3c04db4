"""The GCN of `graph_networks.py` against PyTorch Geometric's, with the same weights and graph.

    .venv/bin/python benchmarks/geometric.py

The exit status is 1 if the results differ, or if ours is the slower on the same edge list.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from oneflow_iree.bench.timing import Ratio, alternate, seconds_of

EDGE_LIST, PREPARED = "an edge list", "a sparse matrix that it has normalised beforehand"


def serve(folder: Path) -> None:
    """In the reference environment: times a call for each line of input, which names a form."""
    import torch
    from torch_geometric.nn.conv.gcn_conv import gcn_norm
    from torch_geometric.nn.models import GCN
    from torch_geometric.utils import to_torch_csr_tensor

    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    weights = {name: torch.from_numpy(x) for name, x in np.load(folder / "weights.npz").items()}
    x, edges = map(torch.from_numpy, np.load(folder / "graph.npz").values())
    hidden, outputs = (len(weights[f"convs.{i}.bias"]) for i in (0, 2))
    models = [GCN(x.shape[1], hidden, 3, outputs, normalize=n).eval() for n in (True, False)]
    for model in models:
        model.load_state_dict(weights)
    looped, scales = gcn_norm(edges, num_nodes=len(x))
    matrix = to_torch_csr_tensor(looped.flip(0), scales, len(x))
    calls = {EDGE_LIST: partial(models[0], x, edges), PREPARED: partial(models[1], x, matrix)}
    np.savez(folder / "results.npz", *(call().numpy() for call in calls.values()))
    for line in sys.stdin:
        print(seconds_of(calls[line.strip()]), flush=True)


def compare(folder: Path, rounds: int) -> bool:
    from graph_networks import EDGES, NODES, gcn, power_law_graph

    import oneflow_iree as ofi
    from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
    from oneflow_iree.support.environments import REFERENCE

    module, graph = gcn(), power_law_graph(NODES, EDGES)
    model = ofi.compile(module, *graph)
    np.savez(folder / "weights.npz", **{k: x.numpy() for k, x in module.state_dict().items()})
    np.savez(folder / "graph.npz", *graph)
    command, pipe = [str(REFERENCE.python), __file__, "--serve", str(folder)], subprocess.PIPE
    with (
        REFERENCE.variables() as variables,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=variables) as peer,
    ):

        def seconds_with(form: str) -> float:
            assert peer.stdin
            assert peer.stdout
            print(form, file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        seconds_with(EDGE_LIST)
        for theirs in np.load(folder / "results.npz").values():
            if problem := compare(model(*graph), theirs, MODEL_TOLERANCE).problem:
                print(f"Our result {problem}")
                return False
        forms = (EDGE_LIST, PREPARED)
        timers = [partial(seconds_of, partial(model, *graph))]
        ours, *others = alternate([*timers, *(partial(seconds_with, x) for x in forms)], rounds)
    ratios = [Ratio.of(ours, seconds) for seconds in others]
    print(f"Ours, given {EDGE_LIST}: {ratios[0].first_seconds:.2f} s")
    for form, ratio in zip(forms, ratios, strict=True):
        print(f"PyTorch Geometric, given {form}: {ratio.second_seconds:.2f} s, {ratio} times ours")
    return ratios[0].median >= 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options.serve)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        return 0 if compare(Path(folder), max(options.rounds, 2)) else 1


if __name__ == "__main__":
    sys.exit(main())

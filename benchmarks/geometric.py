"""A three-layer GCN against PyTorch Geometric's, on a generated graph the size of ogbn-products.

    .venv/bin/python benchmarks/geometric.py [--scale 0.1]

We get the list of edges. PyTorch Geometric gets its best form: a sparse matrix that was sorted and
normalised beforehand. Each runs in a process of its own, which needs about 14 GB. The exit status
is 1 if the results differ, or if ours is the slower or the larger.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oneflow_iree.bench.engines.worker import peak_bytes
from oneflow_iree.bench.timing import Ratio, seconds_of

NODES, EDGES, WIDTHS = 2_449_029, 123_718_280, (100, 256, 3, 47)
SPREAD = 1.15
"""Of the logarithms of the degrees. The mean degree is then 50, and the median about 26."""


def write_graph(folder: Path, nodes: int, edges: int) -> None:
    """Each edge goes both ways, and they are in no order."""
    rng = np.random.default_rng(0)
    odds = rng.lognormal(0, SPREAD, nodes)
    ends = np.repeat(np.arange(nodes), rng.multinomial(edges - edges % 2, odds / odds.sum()))
    rng.shuffle(ends)
    np.save(folder / "edges.npy", np.stack([ends, np.roll(ends, len(ends) // 2)]))
    np.save(folder / "x.npy", rng.standard_normal((nodes, WIDTHS[0]), np.float32))


def write_matrix(folder: Path) -> None:
    """What `gcn_norm` gives, as compressed rows."""
    from scipy import sparse

    sources, targets = np.load(folder / "edges.npy").astype(np.int32)
    nodes = len(np.load(folder / "x.npy", mmap_mode="r"))
    matrix = sparse.csr_array((np.float32(sources != targets), (targets, sources)), (nodes, nodes))
    matrix += sparse.eye_array(nodes, dtype=np.float32)
    scales = matrix.sum(1) ** -0.5
    matrix.data *= np.repeat(scales, np.diff(matrix.indptr)) * scales[matrix.indices]
    np.savez(folder / "matrix.npz", np.int64(matrix.indptr), np.int64(matrix.indices), matrix.data)


def write_bundle(folder: Path) -> None:
    import oneflow_iree as ofi
    from oneflow_iree.models.graphs import GCN
    from oneflow_iree.testing import seeded

    module, inputs = seeded(GCN(*WIDTHS)), (np.load(folder / f"{x}.npy") for x in ("x", "edges"))
    ofi.compile(module, *inputs).save(folder / "gcn.ofi")
    np.savez(folder / "weights.npz", **{k: x.numpy() for k, x in module.state_dict().items()})


def ours(folder: Path) -> Callable[[], NDArray[Any]]:
    import oneflow_iree as ofi

    # These are aligned, as a OneFlow tensor is, so they are read in place. Their pages count.
    inputs = (
        np.load(folder / f"{name}.npy", mmap_mode="c").view(np.ndarray) for name in ("x", "edges")
    )
    return partial(ofi.load(folder / "gcn.ofi"), *inputs)


def theirs(folder: Path) -> Callable[[], NDArray[Any]]:
    import torch
    from torch_geometric.nn.models import GCN

    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    model, x = GCN(*WIDTHS, normalize=False).eval(), torch.from_numpy(np.load(folder / "x.npy"))
    weights = np.load(folder / "weights.npz").items()
    model.load_state_dict({name: torch.from_numpy(array) for name, array in weights})
    parts = map(torch.from_numpy, np.load(folder / "matrix.npz").values())
    matrix = torch.sparse_csr_tensor(*parts, (len(x), len(x)))
    return lambda: model(x, matrix).numpy()


def take_turn(engine: str, folder: Path) -> None:
    """Prints the seconds of a second call, and the peak memory."""
    call = {"ours": ours, "theirs": theirs}[engine](folder)
    np.save(folder / f"{engine}.npy", call())
    print(seconds_of(call), peak_bytes())


def compare(folder: Path, scale: float, rounds: int) -> bool:
    from oneflow_iree.checks.compare import MODEL_TOLERANCE, compare
    from oneflow_iree.support.environments import REFERENCE

    def turn(engine: str) -> list[float]:
        """In a new process each time, since both at once may not fit in memory."""
        is_ours = engine == "ours"
        command = [
            sys.executable if is_ours else REFERENCE.python,
            __file__,
            "--turn",
            engine,
            folder,
        ]
        printed = subprocess.check_output(command, env=None if is_ours else REFERENCE.variables())
        return [float(x) for x in printed.split()]

    write_graph(folder, round(NODES * scale), round(EDGES * scale))
    write_matrix(folder)
    write_bundle(folder)
    ours, theirs = np.array([[turn("ours"), turn("theirs")] for _ in range(rounds)]).swapaxes(0, 1)
    results = (np.load(folder / f"{engine}.npy") for engine in ("ours", "theirs"))
    if problem := compare(*results, MODEL_TOLERANCE).problem:
        print(f"Our result {problem}")
        return False
    ratio, peaks = Ratio.of(ours[:, 0], theirs[:, 0]), [x[:, 1].max() / 1e9 for x in (ours, theirs)]
    print(f"Ours: {ratio.first_seconds:.1f} s, {peaks[0]:.1f} GB")
    print(f"PyTorch Geometric: {ratio.second_seconds:.1f} s, {peaks[1]:.1f} GB")
    print(f"We are {ratio} times as fast")
    return bool(ratio.median >= 1 and peaks[0] <= peaks[1])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="of the nodes and the edges")
    parser.add_argument("--turn", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.turn:
        take_turn(options.turn[0], Path(options.turn[1]))
        return 0
    with tempfile.TemporaryDirectory() as folder:
        return 0 if compare(Path(folder), options.scale, max(options.rounds, 2)) else 1


if __name__ == "__main__":
    sys.exit(main())

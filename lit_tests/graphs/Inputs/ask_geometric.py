"""Writes PyTorch Geometric's weights, inputs and results to the .npz file that is named."""

import sys

import numpy as np
import torch
import zoo
from torch_geometric import nn as graphs
from torch_geometric.datasets import KarateClub

torch.manual_seed(0)
torch.set_grad_enabled(False)
modules = zoo.layers(graphs, torch.nn).eval()
for name, parameter in modules.named_parameters():
    if name.endswith("bias"):
        parameter.normal_(0, 0.1)
arrays = {f"weights/{name}": tensor.numpy() for name, tensor in modules.state_dict().items()}
club = KarateClub()[0]
for graph, inputs in zoo.inputs(club.x.numpy(), club.edge_index.numpy()).items():
    found = zoo.results(graphs, modules, *map(torch.from_numpy, inputs))
    arrays |= {f"inputs/{graph}/{i}": array for i, array in enumerate(inputs)}
    arrays |= {f"results/{graph}/{name}": tensor.numpy() for name, tensor in found.items()}
np.savez(sys.argv[1], **arrays)

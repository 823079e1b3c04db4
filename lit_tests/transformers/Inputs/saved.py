"""Writes tiny models as transformers would. The slow tests check the names against it."""

import json

from safetensors.numpy import save_file
from tiny import config

from oneflow_iree.models.transformers import from_config
from oneflow_iree.models.transformers.checkpoints import checkpoint_name


def checkpoint_of(module):
    return {checkpoint_name(k, module.config): x.numpy() for k, x in module.state_dict().items()}


def save(folder, architecture, edit=lambda weights: weights, head=None, **changes):
    """Return the module whose weights were saved. `changes` go to the config.json alone."""
    module = from_config(config(architecture), seed=1, head=head)
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config(architecture, **changes)))
    save_file(edit(checkpoint_of(module)), folder / "model.safetensors")
    return module

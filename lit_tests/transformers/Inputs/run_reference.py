"""Runs in the reference environment: the results of transformers for each job in a folder.

A job is a folder with inputs.npz and job.json, which has a "repo" or else a "config". For a config,
a model with random weights is saved there too. With "head", the model is the one that fills masks. The
results go to outputs.npz.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import transformers


def random_model(config, folder, save_options):
    model_class = getattr(transformers, config["architectures"][0])
    model = model_class(model_class.config_class.from_dict(config))
    # Its own initial weights are so small, and its biases so zero, that mistakes would not show.
    for name, tensor in sorted(model.state_dict().items()):
        noise = torch.randn(tensor.shape)
        is_scale = tensor.ndim == 1 and name.endswith("weight")
        tensor.copy_(1 + 0.2 * noise if is_scale else 0.3 * noise)
    model.save_pretrained(folder, max_shard_size="10KB", **save_options)
    # The config as written, so that our defaults are compared too.
    (folder / "config.json").write_text(json.dumps(config))
    return model


def published_model(repo):
    (architecture,) = transformers.AutoConfig.from_pretrained(repo).architectures
    return getattr(transformers, architecture).from_pretrained(repo, dtype=torch.float32)


def results(model, inputs, has_head):
    if not has_head and type(model).__name__.endswith(("ForMaskedLM", "ForPreTraining")):
        model = model.base_model
    # The other implementations give a row of padding alone another, equally arbitrary, result.
    model.set_attn_implementation("eager")
    outputs = model.eval()(**inputs)
    names = ("start_logits", "end_logits", "logits", "last_hidden_state")
    return [outputs[name].numpy() for name in names if name in outputs]


torch.set_grad_enabled(False)
for path in sorted(Path(sys.argv[1]).glob("*/job.json")):
    torch.manual_seed(0)
    job, folder = json.loads(path.read_text()), path.parent
    if "config" in job:
        model = random_model(job["config"], folder, job.get("save_options", {}))
    if "head" in job:
        source = job.get("repo", folder)
        model = transformers.AutoModelForMaskedLM.from_pretrained(source, dtype=torch.float32)
    elif "repo" in job:
        model = published_model(job["repo"])
    inputs = {name: torch.tensor(x) for name, x in np.load(folder / "inputs.npz").items()}
    np.savez(folder / "outputs.npz", *results(model, inputs, "head" in job))

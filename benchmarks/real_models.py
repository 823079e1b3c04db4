"""Verifies models of Oneflow-Inc/models and of LiBai, with their source unchanged.

    .venv/bin/python benchmarks/real_models.py --models CHECKOUT --libai CHECKOUT [NAME...]

Each runs in a process of its own, in a small configuration with random weights. LiBai needs the
package omegaconf. The exit status is 1 if a model does not end as docs/real-models.md says.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.machinery
import importlib.util
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np

import oneflow_iree as ofi
from oneflow_iree.ir.types import Array

SECONDS = 900
ANSWER = "\noutcome: "
"""It follows whatever the model prints."""
ONLY_FOR_TRAINING = (
    *("boto3", "botocore", "dill", "hydra", "matplotlib", "nltk", "petastorm", "portalocker"),
    *("regex", "sentencepiece", "sklearn", "soundfile", "termcolor", "wget"),
)
"""The repositories import these for their data, logs and plots. No model calls them."""

_rng = np.random.default_rng(0)


def floats(*shape: int) -> Array:
    return _rng.standard_normal(shape, dtype=np.float32)


def ids(*shape: int, below: int = 100) -> Array:
    return _rng.integers(0, below, shape)


@dataclass(frozen=True)
class Model:
    folder: str
    """In the checkout. The repository's own scripts run there."""
    module: str
    build: Callable[[Any], Any]
    """Takes that Python module."""
    inputs: Sequence[Any]
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    dynamic: Any = None
    path: Sequence[str] = ()
    """More folders to import from, as its shell scripts set them."""
    refusal: str = ""
    """A pattern for the error that it must give."""


def with_plain_table(module: Any, width: int) -> Any:
    """OneEmbedding is a store on a GPU and its disks, which cannot even be created on a CPU."""
    module.OneEmbedding = lambda *_, **__: module.nn.Embedding(100, width)
    return module


IMAGE, TOKENS, FIELDS = floats(2, 3, 32, 32), ids(2, 12), ids(16, 39)
MASK = np.arange(12) < np.array([[12], [9]])
BATCH, BOTH = {0: {0: "batch"}}, {0: {0: "batch", 1: "tokens"}}
CLASSIFIERS, RECOMMENDERS = "Vision/classification/image", "RecommenderSystems"

MODELS = {
    "wide-and-deep": Model(
        f"{RECOMMENDERS}/wide_and_deep/models",
        "wide_and_deep",
        lambda m: m.LocalWideAndDeep(100, 100, 8, hidden_size=32, hidden_units_num=2),
        [floats(16, 13), ids(16, 2), ids(16, 26)],
    ),
    "dlrm": Model(
        f"{RECOMMENDERS}/dlrm",
        "dlrm_train_eval",
        lambda m: with_plain_table(m, 8).DLRMModule(8, [32, 8], [32, 16]),
        [abs(floats(16, 13)), ids(16, 26)],
        dynamic={0: {0: "batch"}, 1: {0: "batch"}},
    ),
    "deepfm": Model(
        f"{RECOMMENDERS}/deepfm",
        "deepfm_train_eval",
        lambda m: with_plain_table(m, 9).DeepFMModule(8, [32, 16]),
        [FIELDS],
    ),
    "pnn": Model(
        f"{RECOMMENDERS}/pnn",
        "pnn_train_eval",
        lambda m: with_plain_table(m, 8).PNNModule(8, [32, 16]),
        [FIELDS],
    ),
    "dcn": Model(
        f"{RECOMMENDERS}/dcn",
        "dcn_train_eval",
        lambda m: with_plain_table(m, 8).DCNModule(8, *[None] * 5, [32, 16]),
        [FIELDS],
    ),
    "xdeepfm": Model(
        f"{RECOMMENDERS}/xdeepfm",
        "xdeepfm_train_eval",
        lambda m: with_plain_table(m, 9).xDeepFMModule(8, [32, 16], [8, 8]),
        [FIELDS],
    ),
    "bert": Model(
        "NLP/BERT",
        "modeling",
        lambda m: m.BertModel(100, 12, 32, 2, 2, 64),
        [TOKENS, ids(2, 12, below=2), MASK.astype(np.int64)],
    ),
    "roberta": Model(
        "NLP/roberta",
        "models.roberta",
        lambda m: m.Roberta(100, 2, 64, 32, 64, num_layers=2, nheads=2),
        [TOKENS, MASK.astype(np.int64)],
    ),
    "gpt2": Model(
        "NLP/GPT2",
        "model",
        lambda m: m.GPT2LMHeadModel(
            importlib.import_module("model_config").GPT2Config(100, 64, 64, 32, 2, 2)
        ),
        [ids(2, 1)],
        {
            "use_cache": True,
            "past_key_values": [[floats(2, 2, 5, 16) for _ in "kv"] for _ in range(2)],
        },
    ),
    "cpt": Model(
        "NLP/CPT", "models.CPT", lambda m: m.CPT(32, 100, 2, 1, 2, 2, 64, 64, 64), [TOKENS]
    ),
    "transformer": Model(
        "NLP/Transformer/odd_numbers",
        "model",
        lambda m: m.TransformerModel(100, 100, 32, 2, 1, 1, 64, 0.1),
        [ids(12, 2), ids(7, 2)],
        path=[".."],
        refusal="data-dependent",
    ),
    "text-cnn": Model(
        "NLP/TextCNN", "model", lambda m: m.textCNN(16, 100, 8, [3, 4], 0.5, 2, 12, False), [TOKENS]
    ),
    "lstm-text": Model(
        "NLP/LSTMText",
        "model",
        lambda m: m.LSTMText(100, 8, 8, 4, 3),
        [ids(2, 4)],
        refusal="data-dependent",
    ),
    "mixture-of-experts": Model(
        "NLP/MoE",
        "moe",
        lambda m: m.MoE(importlib.import_module("mlp").MLP(8, 4, 16), 8, 4, 3, False, 2),
        [floats(6, 8)],
        refusal="data-dependent",
    ),
    "conv-tasnet": Model(
        "Audio/Conv-TasNet",
        "nnet.conv_tas_net",
        lambda m: m.ConvTasNet(N=16, X=2, R=1, B=16, H=32),
        [floats(2, 400)],
    ),
    "wav2letter": Model(
        "Audio/Wav2Letter", "Wav2Letter.model", lambda m: m.Wav2Letter(13, 10), [floats(1, 13, 225)]
    ),
    "am-mobilenet1d": Model(
        "Audio/AM-MobileNet1D",
        "model.mobilenet1d",
        lambda m: m.MobileNetV2([10], 0.25, [[1, 16, 1, 1], [6, 24, 2, 2]]),
        [floats(2, 1, 3200)],
    ),
    "sincnet-filters": Model(
        "Audio/SincNet", "model.dnn_models", lambda m: m.SincConv_fast(8, 51), [floats(2, 1, 400)]
    ),
    "stargan-vc": Model(
        "Audio/StarGAN-VC",
        "model.model",
        lambda m: m.Generator(),
        [floats(1, 1, 36, 32), floats(1, 4)],
    ),
    "speech-transformer": Model(
        "Audio/Speech-Transformer/src/transformer",
        "encoder",
        lambda m: m.Encoder(8, 1, 2, 16, 16, 32, 64),
        [floats(2, 12, 8), np.array([12, 9])],
        path=["../utils"],
        refusal="data-dependent",
    ),
    "open-transformer": Model(
        "Audio/OpenTransformer",
        "otrans.encoder.transformer",
        lambda m: m.TransformerEncoder(32, 2, 64, 2),
        [floats(2, 12, 32), MASK],
    ),
    "conformer": Model(
        "Audio/OpenTransformer",
        "otrans.encoder.conformer",
        lambda m: m.ConformerEncoder(32, 64, 5, 2, 1),
        [floats(2, 12, 32), MASK],
    ),
    "resnet": Model(
        f"{CLASSIFIERS}/resnet50",
        "models.resnet50",
        lambda m: m.ResNet(m.Bottleneck, [1] * 4, 10, fuse_bn_relu=True, fuse_bn_add_relu=True),
        [floats(1, 3, 224, 224)],
    ),
    "shufflenet-v2": Model(
        f"{CLASSIFIERS}/shufflenetv2",
        "models.shufflenetv2",
        lambda m: m.ShuffleNetV2([2, 1, 1], [8, 16, 32, 64, 64], 10),
        [floats(2, 3, 64, 64)],
    ),
    "vit": Model(
        f"{CLASSIFIERS}/ViT",
        "model.vit",
        lambda m: m.VisionTransformer((32, 32), (8, 8), 32, 64, 2, 2, 10),
        [IMAGE],
    ),
    "swin": Model(
        f"{CLASSIFIERS}/swin_transformer",
        "models.swin_transformer",
        lambda m: m.SwinTransformer(32, 4, 3, 10, 16, [2, 1], [2, 2], 4),
        [IMAGE],
    ),
    "csrnet": Model("Vision/detection/CSRNet", "model", lambda m: m.CSRNet(True), [IMAGE]),
    "u-net": Model("Vision/segmentation/U-Net", "unet", lambda m: m.UNet(3, 2, False), [IMAGE]),
    "dcgan": Model("Vision/gan/DCGAN", "models", lambda m: m.Generator(), [floats(2, 100)]),
    "srgan": Model("Vision/gan/SRGAN", "models.of_model", lambda m: m.Generator(2), [IMAGE]),
    "cyclegan": Model(
        "Vision/gan/cycleGAN", "networks", lambda m: m.ResnetGenerator(ngf=8, n_blocks=2), [IMAGE]
    ),
    "neural-style": Model(
        "Vision/style_transform/fast_neural_style/neural_style",
        "transformer_net",
        lambda m: m.TransformerNet(),
        [IMAGE],
    ),
}


def settings(**values: Any) -> Any:
    return importlib.import_module("omegaconf").DictConfig(values)


def with_settings(module: Any, **values: Any) -> Any:
    module.cfg = settings(**values)
    return module


FUSED = dict.fromkeys(
    ("bias_gelu_fusion", "bias_dropout_fusion", "scale_mask_softmax_fusion"), True
)
PAIRS = MASK[:, None] & MASK[:, :, None]
SWIN = (32, 4, 3, 10, 16, [2, 1], [2, 2], 4)

LIBAI = {
    "libai-bert": Model(
        "",
        "libai.models",
        lambda m: m.BertModel(100, 32, 2, 2, 64, 0.0, 0.0, 64),
        [TOKENS, MASK],
        dynamic={0: BOTH[0], 1: BOTH[0]},
    ),
    "libai-bert-with-dropout": Model(
        "",
        "libai.models",
        lambda m: m.BertModel(100, 32, 1, 2, 64, 0.1, 0.1, 64),
        [TOKENS, MASK],
    ),
    "libai-roberta": Model(
        "",
        "libai.models",
        lambda m: m.RobertaModel(100, 32, 2, 2, 64, 0.0, 0.0, 64),
        [TOKENS, MASK],
    ),
    "libai-gpt": Model(
        "",
        "libai.models",
        lambda m: m.GPTModel(2, 100, 32, 64, 2, 64, apply_query_key_layer_scaling=True, **FUSED),
        [TOKENS],
    ),
    "libai-t5": Model(
        "",
        "libai.models",
        lambda m: m.T5Model(100, 32, 1, 2, 64, 0.1, 0.1, 0.1, 64),
        [TOKENS, ids(2, 12), PAIRS, np.tril(PAIRS), PAIRS.copy()],
    ),
    "libai-vit": Model(
        "",
        "libai.models",
        lambda m: m.VisionTransformer(32, 8, 3, 32, 2, 2),
        [IMAGE],
        dynamic=BATCH,
    ),
    "libai-swin": Model("", "libai.models", lambda m: m.SwinTransformer(*SWIN), [IMAGE]),
    "libai-swin-v2": Model("", "libai.models", lambda m: m.SwinTransformerV2(*SWIN), [IMAGE]),
    "libai-resmlp": Model("", "libai.models", lambda m: m.ResMLP(32, 8, 3, 32, 2), [IMAGE]),
    "libai-llama": Model(
        "", "projects.Llama.llama", lambda m: m.LlamaForCausalLM(2, 100, 32, 64, 2, 64), [TOKENS]
    ),
    "libai-qwen2": Model(
        "", "projects.Qwen.qwen2", lambda m: m.Qwen2ForCausalLM(2, 100, 32, 64, 2, 64), [TOKENS]
    ),
    "libai-mt5": Model(
        "",
        "projects.MT5.mt5_model",
        lambda m: with_settings(
            m.MT5Model(100, 32, 1, 2, 16, 64, 0.0, 0.0, 0.0, 8), tie_word_embeddings=False
        ),
        [TOKENS, ids(2, 12), PAIRS, np.tril(PAIRS), PAIRS.copy()],
    ),
    "libai-bloom": Model(
        "",
        "projects.BLOOM.modeling.bloom_model",
        lambda m: m.BloomModel(100, 32, 2, 2, 3),
        [TOKENS, MASK.astype(np.int64)],
    ),
    "libai-convnext": Model(
        "",
        "projects.ConvNeXT.modeling.convnext_model",
        lambda m: m.ConvNextModel(
            settings(
                num_channels=3,
                patch_size=4,
                num_stages=2,
                hidden_sizes=[16, 32],
                depths=[1, 1],
                layer_norm_eps=1e-6,
                drop_path_rate=0.0,
                initializer_range=0.02,
            )
        ),
        [IMAGE],
    ),
}


class Placeholders:
    """Imports an empty stand-in for each of `ONLY_FOR_TRAINING` that is not installed."""

    def find_spec(self, name: str, *_: object) -> Any:
        is_ours = name.partition(".")[0] in ONLY_FOR_TRAINING
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader, is_package=True) if is_ours else None

    def create_module(self, spec: Any) -> Any:
        return MagicMock(__path__=[], __spec__=spec, __version__="0")

    def exec_module(self, _: object) -> None:
        pass


def on_one_rank(module: Any, inputs: Sequence[Array]) -> tuple[Any, list[Any]]:
    """LiBai starts each bias at 0 and each gain at 1, which would hide a fault in either."""
    flow = importlib.import_module("oneflow")
    for parameter in module.parameters():
        local = (parameter.to_local() if parameter.is_global else parameter).detach()
        local.add_(flow.tensor(floats(*local.shape) * 0.1))
    where = {"placement": flow.placement("cpu", [0]), "sbp": flow.sbp.broadcast}
    return module.to_global(**where).eval(), [flow.tensor(x, **where) for x in inputs]


def outcome(name: str) -> tuple[bool, str]:
    """In the model's folder: whether it ended as it should, and how."""
    model = (MODELS | LIBAI)[name]
    sys.path[:0] = [str(Path(x).resolve()) for x in (".", *model.path)]
    sys.meta_path.append(Placeholders())
    sys.dont_write_bytecode = True
    importlib.import_module("oneflow").manual_seed(0)
    if name in LIBAI:
        sizes = {f"{x}_parallel_size": 1 for x in ("data", "tensor", "pipeline")}
        distributed = importlib.import_module("libai.utils.distributed")
        distributed.setup_dist_util(settings(**sizes, device_type="cpu"))
    module, inputs = model.build(importlib.import_module(model.module)), model.inputs
    try:
        if name in LIBAI:
            module, inputs = on_one_rank(module, inputs)
        else:
            module = ofi.conditioned(module, *inputs, kwargs=model.kwargs)
        report = ofi.verify(
            module, *inputs, kwargs=model.kwargs, dynamic=model.dynamic, repeats=1, localise=False
        )
    except ofi.Error as error:
        return bool(model.refusal and re.search(model.refusal, str(error))), f"refused: {error}"
    if not report.ok:
        return False, f"differs: {report.problems[0]}"
    worst = max(x.comparison.severity for x in report.outputs)
    return not model.refusal, f"matches, within {worst:.1%} of the tolerance"


def in_a_process(name: str, folder: Path) -> tuple[bool, str]:
    command = [sys.executable, str(Path(__file__).resolve()), "--here", name]
    try:
        run = subprocess.run(
            command, cwd=folder, capture_output=True, text=True, timeout=SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        return False, f"timed out after {SECONDS} s"
    _, has_ended, text = run.stdout.rpartition(ANSWER)
    last_words = "\n    ".join(run.stderr.splitlines()[-6:])
    return run.returncode == 0, text.strip() if has_ended else f"failed:\n    {last_words}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--models", type=Path, help="a checkout of Oneflow-Inc/models")
    parser.add_argument("--libai", type=Path, help="a checkout of Oneflow-Inc/libai")
    parser.add_argument("names", nargs="*", metavar="NAME", help="run only these")
    parser.add_argument("--here", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        is_expected, text = outcome(arguments.here)
        print(ANSWER + text)
        return 0 if is_expected else 1
    tables = ((MODELS, arguments.models), (LIBAI, arguments.libai))
    folders = {name: root / x.folder for table, root in tables if root for name, x in table.items()}
    if not folders:
        parser.error("give --models, --libai or both")
    for name in (names := arguments.names or list(folders)):
        if name not in folders:
            parser.error(f"these checkouts have no model {name}; choose from {', '.join(folders)}")
        if not folders[name].is_dir():
            parser.error(f"{folders[name]} is not a folder")
    surprises = 0
    for name in names:
        is_expected, text = in_a_process(name, folders[name])
        surprises += not is_expected
        print(f"{name}: {'' if is_expected else 'UNEXPECTED: '}{text}", flush=True)
    return 1 if surprises else 0


if __name__ == "__main__":
    sys.exit(main())

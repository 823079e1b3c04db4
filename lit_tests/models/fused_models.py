# Small instances of Swin and of a dynamic BERT match eager, with every fusion on.
# REQUIRES: oneflow, flowvision, slow
# RUN: %differential %s
from flowvision.models.swin_transformer import SwinTransformer

from oneflow_iree.models.transformers import from_config
from oneflow_iree.testing import case, f32, i64, model_case, seeded

swin = SwinTransformer(56, num_classes=10, embed_dim=24, depths=[2, 1], num_heads=[3, 6])
model_case("swin", seeded(swin), f32(2, 3, 56, 56))

SIZES = {"hidden_size": 48, "num_attention_heads": 2, "intermediate_size": 64, "vocab_size": 20}
bert = from_config({"model_type": "bert", "num_hidden_layers": 2, **SIZES})
ids, mask = i64("b", "s", low=0, high=20), i64("b", "s", low=0, high=2)
calls = [{"b": 1, "s": 1}, {"b": 1, "s": 4}, {"b": 2, "s": 37}, {"b": 3, "s": 128}]
case("bert", bert, ids, mask, sizes=calls)

# Each attention pass fires on BERT, ViT and Swin.
# REQUIRES: oneflow, flowvision
# RUN: %python %s | FileCheck %s
import numpy as np
from flowvision.models.swin_transformer import SwinTransformer
from flowvision.models.vision_transformer import VisionTransformer

from oneflow_iree.compiler import to_program
from oneflow_iree.models.transformers import from_config
from oneflow_iree.transforms import Stage, pipeline, run_passes

WATCHED = ("matmul", "softmax", "attention", "gelu", "norm", "var", "narrow", "slice")


def show(label, model, *inputs, **options):
    """Print the fused ops, and any op that should have become part of one."""
    print(label)
    text = run_passes(
        to_program(model.eval(), *inputs, **options), pipeline(Stage.CLEANUP, Stage.FUSION)
    ).text()
    for line in text.splitlines():
        name = line.partition('"oneflow.')[2].partition('"')[0]
        if name != "variable" and any(word in name for word in WATCHED):
            print(line)


SIZES = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 12, "vocab_size": 20}
bert = from_config({"model_type": "bert", "num_hidden_layers": 1, **SIZES})
tokens = [np.ones((3, 5), np.int64)] * 2

# CHECK-LABEL: static BERT
# CHECK: "oneflow.layer_normalization"
# CHECK-NEXT: "oneflow.matmul"{{.*}} -> tensor<3x5x24xf32>
# CHECK-NEXT: %[[SCORES:.*]] = "oneflow.attention_scores"(%[[PACKED:[0-9]+]],
# CHECK-SAME: %[[PACKED]]) {head_size = 4 : i64, heads = 2 : i64, key_offset = 8
# CHECK-NEXT: %[[WEIGHTS:.*]] = "oneflow.masked_softmax"(%[[SCORES]], {{.*}}["multiply", "add"]
# CHECK-NEXT: "oneflow.attention_context"(%[[WEIGHTS]], %[[PACKED]]) {{.*}}value_offset = 16
# CHECK-NEXT: "oneflow.matmul"
# CHECK-NEXT: "oneflow.layer_normalization"
# CHECK-NEXT: "oneflow.matmul"
# CHECK-NEXT: "oneflow.bias_gelu"
# CHECK-NEXT: "oneflow.matmul"
# CHECK-NEXT: "oneflow.layer_normalization"
show("static BERT", bert, *tokens)

# CHECK-LABEL: dynamic BERT
# CHECK: "oneflow.layer_normalization"
# CHECK-NEXT: "oneflow.matmul"{{.*}} -> tensor<?x?x24xf32, ["batch", "seq"]>
# CHECK-NEXT: "oneflow.attention_scores"{{.*}} -> tensor<?x2x?x?xf32, ["batch", "seq", "seq"]>
# CHECK-NEXT: "oneflow.masked_softmax"{{.*}}["multiply", "add"]
# CHECK-NEXT: "oneflow.attention_context"
# CHECK-NEXT: "oneflow.matmul"
# CHECK-NEXT: "oneflow.layer_normalization"
# CHECK-NEXT: "oneflow.matmul"
# CHECK-NEXT: "oneflow.bias_gelu"
# CHECK-NEXT: "oneflow.matmul"
# CHECK-NEXT: "oneflow.layer_normalization"
show("dynamic BERT", bert, *tokens, dynamic={i: {0: "batch", 1: "seq"} for i in (0, 1)})

# ViT and Swin have one projection from the start, and so leave nothing to pack.
images = np.ones((2, 3, 16, 16), np.float32)

# CHECK-LABEL: ViT
# CHECK-NEXT: "oneflow.layer_normalization"
# CHECK-NEXT: "oneflow.matmul"{{.*}} -> tensor<2x5x24xf32>
# CHECK-NEXT: "oneflow.attention_scores"{{.*}}heads = 2 : i64, key_offset = 8
# CHECK-NEXT: "oneflow.masked_softmax"{{.*}}["multiply"]
# CHECK-NEXT: "oneflow.attention_context"{{.*}}value_offset = 16
# CHECK-NEXT: "oneflow.matmul"
# CHECK-NEXT: "oneflow.layer_normalization"
# CHECK-NEXT: "oneflow.matmul"
# CHECK-NEXT: "oneflow.bias_gelu"
# CHECK-NEXT: "oneflow.matmul"
# CHECK-NEXT: "oneflow.layer_normalization"
show("ViT", VisionTransformer(16, 8, embed_dim=8, depth=1, num_heads=2), images)

# The second block shifts its windows, and adds their mask after the bias for positions.
# CHECK-LABEL: Swin
# CHECK-NEXT: "oneflow.layer_normalization"
# CHECK-NEXT: "oneflow.layer_normalization"
# CHECK-NEXT: "oneflow.matmul"
# CHECK-NEXT: "oneflow.attention_scores"{{.*}}query_scale = 5.000000e-01
# CHECK-NEXT: "oneflow.masked_softmax"{{.*}}["add"]
# CHECK-NEXT: "oneflow.attention_context"
# CHECK: "oneflow.bias_gelu"
# CHECK: "oneflow.attention_scores"
# CHECK-NEXT: "oneflow.masked_softmax"{{.*}}["add", "add"]{{.*}} -> tensor<2x4x2x4x4xf32>
# CHECK-NEXT: "oneflow.attention_context"
# CHECK-NEXT: "oneflow.matmul"
# CHECK-NEXT: "oneflow.layer_normalization"
# CHECK-NEXT: "oneflow.matmul"
# CHECK-NEXT: "oneflow.bias_gelu"
swin = SwinTransformer(16, embed_dim=8, depths=[2], num_heads=[2], window_size=2)
show("Swin", swin, images)

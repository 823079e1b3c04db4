# The passes find OneFlow's CUDA-only norms and attention again, after a trace has unfused them.
# REQUIRES: oneflow, host-cpu, slow
# RUN: %python %s | FileCheck %s
import oneflow as flow

from oneflow_iree.testing import boolean, f32, print_ir

C, TOKENS = flow._C, f32(2, 16, 64)


def self_attention(x, mask):
    scores, values = C.fused_self_attention(x, 32, 0.2)
    weights = C.fused_scale_mask_softmax(scores, mask, fill_value=-1e4, scale=2.0)
    return (weights @ values).permute(2, 0, 1, 3).flatten(2)


# CHECK-LABEL: // layer norm
# CHECK: "oneflow.row_normalization"(%{{[^,]*}}, %{{[^,]*}}, %{{[^,]*}})
# CHECK-NEXT: return
print_ir("layer norm", C.layer_norm_affine, TOKENS, f32(64), f32(64), 2, 2, 1e-5, optimized=True)

# CHECK-LABEL: // causal attention
# CHECK: "oneflow.attention"(%arg0
# CHECK-NEXT: return
attention = C.fused_multi_head_attention_inference
print_ir("causal attention", attention, TOKENS, TOKENS, TOKENS, 2, True, optimized=True)

# CHECK-LABEL: // self-attention
# CHECK: "oneflow.attention"(%arg0
# CHECK-NEXT: return
print_ir("self-attention", self_attention, f32(16, 2, 192), boolean(2, 1, 16, 16), optimized=True)

// RUN: %opt --use-kernels | %reparse | FileCheck %s

// Tiles depend on the host, so nothing here checks them.

// CHECK-LABEL: @linear(
// CHECK: %[[Y:.+]] = "oneflow.packed_matmul"(%arg0, %{{.+}}, %{{.+}}, %arg1) {{.*}}filters = 5
// CHECK-SAME: post_op_values = [2.500000e-01], post_ops = ["add", "leaky_relu", "multiply"]
// CHECK-NEXT: return %[[Y]]
func.func @linear(%x: tensor<4x3xf32>, %r: tensor<4x5xf32>) -> tensor<4x5xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<5x3xf32>} : () -> tensor<5x3xf32>
  %0 = "oneflow.matmul"(%x, %w) {transpose_b = true} : (tensor<4x3xf32>, tensor<5x3xf32>) -> tensor<4x5xf32>
  %b = "oneflow.variable"() {op_name = "b", value = dense<1.0> : tensor<5xf32>} : () -> tensor<5xf32>
  %1 = "oneflow.broadcast_add"(%0, %b) : (tensor<4x5xf32>, tensor<5xf32>) -> tensor<4x5xf32>
  %2 = "oneflow.leaky_relu"(%1) {alpha = 0.25} : (tensor<4x5xf32>) -> tensor<4x5xf32>
  %3 = "oneflow.broadcast_mul"(%r, %2) : (tensor<4x5xf32>, tensor<4x5xf32>) -> tensor<4x5xf32>
  return %3 : tensor<4x5xf32>
}

// -----

// CHECK-LABEL: @bias_gelu(
// CHECK: "oneflow.packed_matmul"{{.*}} post_ops = ["add", "fast_gelu"]
// CHECK-NEXT: return
func.func @bias_gelu(%x: tensor<4x3xf32>) -> tensor<4x5xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<5x3xf32>} : () -> tensor<5x3xf32>
  %0 = "oneflow.matmul"(%x, %w) {transpose_b = true} : (tensor<4x3xf32>, tensor<5x3xf32>) -> tensor<4x5xf32>
  %b = "oneflow.variable"() {op_name = "b", value = dense<1.0> : tensor<5xf32>} : () -> tensor<5xf32>
  %1 = "oneflow.bias_gelu"(%0, %b) {approximation = "tanh"} : (tensor<4x5xf32>, tensor<5xf32>) -> tensor<4x5xf32>
  return %1 : tensor<4x5xf32>
}

// -----

// CHECK-LABEL: @two_layers_are_added(
// CHECK: %[[SECOND:.+]] = "oneflow.packed_matmul"{{.*}} post_ops = []
// CHECK-NEXT: "oneflow.packed_matmul"(%arg0, %{{.+}}, %[[SECOND]]) {{.*}} post_ops = ["add"]
// CHECK-NEXT: return
func.func @two_layers_are_added(%x: tensor<4x3xf32>) -> tensor<4x5xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<5x3xf32>} : () -> tensor<5x3xf32>
  %0 = "oneflow.matmul"(%x, %w) {transpose_b = true} : (tensor<4x3xf32>, tensor<5x3xf32>) -> tensor<4x5xf32>
  %v = "oneflow.variable"() {op_name = "v", value = dense<1.0> : tensor<3x5xf32>} : () -> tensor<3x5xf32>
  %1 = "oneflow.matmul"(%x, %v) : (tensor<4x3xf32>, tensor<3x5xf32>) -> tensor<4x5xf32>
  %2 = "oneflow.add_n"(%0, %1) : (tensor<4x5xf32>, tensor<4x5xf32>) -> tensor<4x5xf32>
  return %2 : tensor<4x5xf32>
}

// -----

// CHECK-LABEL: @intermediate_is_used(
// CHECK: %[[Y:.+]] = "oneflow.packed_matmul"{{.*}} post_ops = ["relu"]
// CHECK-NEXT: "oneflow.tanh"(%[[Y]])
func.func @intermediate_is_used(%x: tensor<4x3xf32>) -> (tensor<4x5xf32>, tensor<4x5xf32>) {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<5x3xf32>} : () -> tensor<5x3xf32>
  %0 = "oneflow.matmul"(%x, %w) {transpose_b = true} : (tensor<4x3xf32>, tensor<5x3xf32>) -> tensor<4x5xf32>
  %1 = "oneflow.relu"(%0) : (tensor<4x5xf32>) -> tensor<4x5xf32>
  %2 = "oneflow.tanh"(%1) : (tensor<4x5xf32>) -> tensor<4x5xf32>
  return %1, %2 : tensor<4x5xf32>, tensor<4x5xf32>
}

// -----

// CHECK-LABEL: @squared(
// CHECK: "oneflow.packed_matmul"{{.*}} post_ops = []
// CHECK-NEXT: "oneflow.mul"
func.func @squared(%x: tensor<4x3xf32>) -> tensor<4x5xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<5x3xf32>} : () -> tensor<5x3xf32>
  %0 = "oneflow.matmul"(%x, %w) {transpose_b = true} : (tensor<4x3xf32>, tensor<5x3xf32>) -> tensor<4x5xf32>
  %1 = "oneflow.broadcast_mul"(%0, %0) : (tensor<4x5xf32>, tensor<4x5xf32>) -> tensor<4x5xf32>
  return %1 : tensor<4x5xf32>
}

// -----

// CHECK-LABEL: @one_value_a_row(
// CHECK: "oneflow.packed_matmul"{{.*}} post_ops = []
// CHECK-NEXT: "oneflow.add"
func.func @one_value_a_row(%x: tensor<4x3xf32>, %b: tensor<4x1xf32>) -> tensor<4x5xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<5x3xf32>} : () -> tensor<5x3xf32>
  %0 = "oneflow.matmul"(%x, %w) {transpose_b = true} : (tensor<4x3xf32>, tensor<5x3xf32>) -> tensor<4x5xf32>
  %1 = "oneflow.broadcast_add"(%0, %b) : (tensor<4x5xf32>, tensor<4x1xf32>) -> tensor<4x5xf32>
  return %1 : tensor<4x5xf32>
}

// -----

// CHECK-LABEL: @bias_on_the_other_axis(
// CHECK: "oneflow.packed_matmul"{{.*}} post_ops = []
// CHECK-NEXT: "oneflow.reshape"{{.*}} -> tensor<5x1xf32>
// CHECK-NEXT: "oneflow.add"
func.func @bias_on_the_other_axis(%x: tensor<5x3xf32>, %b: tensor<5xf32>) -> tensor<5x5xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<5x3xf32>} : () -> tensor<5x3xf32>
  %0 = "oneflow.matmul"(%x, %w) {transpose_b = true} : (tensor<5x3xf32>, tensor<5x3xf32>) -> tensor<5x5xf32>
  %1 = "oneflow.bias_add"(%0, %b) {axis = 0} : (tensor<5x5xf32>, tensor<5xf32>) -> tensor<5x5xf32>
  return %1 : tensor<5x5xf32>
}

// -----

// CHECK-LABEL: @too_many_post_ops(
// CHECK: "oneflow.packed_matmul"
// CHECK-NEXT: "oneflow.tanh"
// CHECK-NEXT: return
func.func @too_many_post_ops(%x: tensor<4x3xf32>) -> tensor<4x5xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<5x3xf32>} : () -> tensor<5x3xf32>
  %0 = "oneflow.matmul"(%x, %w) {transpose_b = true} : (tensor<4x3xf32>, tensor<5x3xf32>) -> tensor<4x5xf32>
  %1 = "oneflow.tanh"(%0) : (tensor<4x5xf32>) -> tensor<4x5xf32>
  %2 = "oneflow.tanh"(%1) : (tensor<4x5xf32>) -> tensor<4x5xf32>
  %3 = "oneflow.tanh"(%2) : (tensor<4x5xf32>) -> tensor<4x5xf32>
  %4 = "oneflow.tanh"(%3) : (tensor<4x5xf32>) -> tensor<4x5xf32>
  %5 = "oneflow.tanh"(%4) : (tensor<4x5xf32>) -> tensor<4x5xf32>
  %6 = "oneflow.tanh"(%5) : (tensor<4x5xf32>) -> tensor<4x5xf32>
  %7 = "oneflow.tanh"(%6) : (tensor<4x5xf32>) -> tensor<4x5xf32>
  return %7 : tensor<4x5xf32>
}

// -----

// CHECK-LABEL: @weight_is_an_input(
// CHECK: "oneflow.matmul"
func.func @weight_is_an_input(%x: tensor<4x3xf32>, %w: tensor<5x3xf32>) -> tensor<4x5xf32> {
  %0 = "oneflow.matmul"(%x, %w) {transpose_b = true} : (tensor<4x3xf32>, tensor<5x3xf32>) -> tensor<4x5xf32>
  return %0 : tensor<4x5xf32>
}

// -----

// CHECK-LABEL: @float64(
// CHECK: "oneflow.matmul"
func.func @float64(%x: tensor<4x3xf64>) -> tensor<4x5xf64> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<5x3xf64>} : () -> tensor<5x3xf64>
  %0 = "oneflow.matmul"(%x, %w) {transpose_b = true} : (tensor<4x3xf64>, tensor<5x3xf64>) -> tensor<4x5xf64>
  return %0 : tensor<4x5xf64>
}

// -----

// CHECK-LABEL: @scaled(
// CHECK: "oneflow.matmul"
func.func @scaled(%x: tensor<4x3xf32>) -> tensor<4x5xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<5x3xf32>} : () -> tensor<5x3xf32>
  %0 = "oneflow.matmul"(%x, %w) {transpose_b = true, alpha = 2.0} : (tensor<4x3xf32>, tensor<5x3xf32>) -> tensor<4x5xf32>
  return %0 : tensor<4x5xf32>
}

// -----

// CHECK-LABEL: @transposed_input(
// CHECK: "oneflow.matmul"
func.func @transposed_input(%x: tensor<3x4xf32>) -> tensor<4x5xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<3x5xf32>} : () -> tensor<3x5xf32>
  %0 = "oneflow.matmul"(%x, %w) {transpose_a = true} : (tensor<3x4xf32>, tensor<3x5xf32>) -> tensor<4x5xf32>
  return %0 : tensor<4x5xf32>
}

// -----

// CHECK-LABEL: @no_rows(
// CHECK: "oneflow.matmul"
func.func @no_rows(%x: tensor<0x3xf32>) -> tensor<0x5xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<5x3xf32>} : () -> tensor<5x3xf32>
  %0 = "oneflow.matmul"(%x, %w) {transpose_b = true} : (tensor<0x3xf32>, tensor<5x3xf32>) -> tensor<0x5xf32>
  return %0 : tensor<0x5xf32>
}

// -----

// CHECK-LABEL: @convolution(
// CHECK: "oneflow.packed_conv"(%arg0, {{.*}} filters = 6 : i64, groups = 2 {{.*}} post_ops = ["add", "relu"]
// CHECK-NEXT: return
func.func @convolution(%x: tensor<1x6x6x4xf32>) -> tensor<1x6x6x6xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<6x3x3x2xf32>} : () -> tensor<6x3x3x2xf32>
  %b = "oneflow.variable"() {op_name = "b", value = dense<1.0> : tensor<6xf32>} : () -> tensor<6xf32>
  %0 = "oneflow.conv2d"(%x, %w, %b) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], groups = 2, data_format = "channels_last"} : (tensor<1x6x6x4xf32>, tensor<6x3x3x2xf32>, tensor<6xf32>) -> tensor<1x6x6x6xf32>
  %1 = "oneflow.relu"(%0) : (tensor<1x6x6x6xf32>) -> tensor<1x6x6x6xf32>
  return %1 : tensor<1x6x6x6xf32>
}

// -----

// CHECK-LABEL: @channels_first(
// CHECK: "oneflow.conv"
func.func @channels_first(%x: tensor<1x4x6x6xf32>) -> tensor<1x6x6x6xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<6x4x3x3xf32>} : () -> tensor<6x4x3x3xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1]} : (tensor<1x4x6x6xf32>, tensor<6x4x3x3xf32>) -> tensor<1x6x6x6xf32>
  return %0 : tensor<1x6x6x6xf32>
}

// -----

// CHECK-LABEL: @depthwise(
// CHECK: "oneflow.depthwise_conv"(%arg0, %{{.+}}, %arg0) {{.*}} post_ops = ["add"]{{.*}} tensor<3x3x4xf32>
// CHECK-NEXT: return
func.func @depthwise(%x: tensor<1x6x6x4xf32>) -> tensor<1x6x6x4xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<4x3x3x1xf32>} : () -> tensor<4x3x3x1xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], groups = 4, data_format = "channels_last"} : (tensor<1x6x6x4xf32>, tensor<4x3x3x1xf32>) -> tensor<1x6x6x4xf32>
  %1 = "oneflow.add_n"(%0, %x) : (tensor<1x6x6x4xf32>, tensor<1x6x6x4xf32>) -> tensor<1x6x6x4xf32>
  return %1 : tensor<1x6x6x4xf32>
}

// -----

// CHECK-LABEL: @two_filters_a_channel(
// CHECK: "oneflow.conv"
func.func @two_filters_a_channel(%x: tensor<1x6x6x4xf32>) -> tensor<1x6x6x8xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : tensor<8x3x3x1xf32>} : () -> tensor<8x3x3x1xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], groups = 4, data_format = "channels_last"} : (tensor<1x6x6x4xf32>, tensor<8x3x3x1xf32>) -> tensor<1x6x6x8xf32>
  return %0 : tensor<1x6x6x8xf32>
}

// -----

// CHECK-LABEL: @max_pool(
// CHECK-NEXT: "oneflow.window_maximum"(%arg0) {ceil_mode = true
// CHECK-NEXT: return
func.func @max_pool(%x: tensor<1x5x5x4xf32>) -> tensor<1x3x3x4xf32> {
  %0:2 = "oneflow.max_pool_2d"(%x) {kernel_size = [2, 2], stride = [2, 2], dilation = [1, 1], padding = [0, 0], ceil_mode = true, data_format = "channels_last"} : (tensor<1x5x5x4xf32>) -> (tensor<1x3x3x4xf32>, tensor<1x3x3x4xi64>)
  return %0#0 : tensor<1x3x3x4xf32>
}

// -----

// CHECK-LABEL: @indices_are_used(
// CHECK: "oneflow.max_pool_2d"
func.func @indices_are_used(%x: tensor<1x5x5x4xf32>) -> (tensor<1x3x3x4xf32>, tensor<1x3x3x4xi64>) {
  %0:2 = "oneflow.max_pool_2d"(%x) {kernel_size = [2, 2], stride = [2, 2], dilation = [1, 1], padding = [0, 0], ceil_mode = true, data_format = "channels_last"} : (tensor<1x5x5x4xf32>) -> (tensor<1x3x3x4xf32>, tensor<1x3x3x4xi64>)
  return %0#0, %0#1 : tensor<1x3x3x4xf32>, tensor<1x3x3x4xi64>
}

// -----

// CHECK-LABEL: @averages(
// CHECK-NEXT: "oneflow.channel_mean"(%arg0)
// CHECK-NEXT: "oneflow.adaptive_avg_pool2d"{{.*}} -> tensor<1x1x2x4xf32>
func.func @averages(%x: tensor<1x6x6x4xf32>) -> (tensor<1x1x1x4xf32>, tensor<1x1x2x4xf32>) {
  %0 = "oneflow.adaptive_avg_pool2d"(%x) {output_size = [1, 1], data_format = "channels_last"} : (tensor<1x6x6x4xf32>) -> tensor<1x1x1x4xf32>
  %1 = "oneflow.adaptive_avg_pool2d"(%x) {output_size = [1, 2], data_format = "channels_last"} : (tensor<1x6x6x4xf32>) -> tensor<1x1x2x4xf32>
  return %0, %1 : tensor<1x1x1x4xf32>, tensor<1x1x2x4xf32>
}

// -----

// Only the first has a scale and a shift, one axis, and a row that float32 can sum.
// CHECK-LABEL: @layer_norms(
// CHECK-NEXT: "oneflow.row_normalization"(%arg0, %arg1, %arg1) {epsilon = 5.000000e-01 : f64, lanes = 2
// CHECK-COUNT-3: "oneflow.layer_normalization"
func.func @layer_norms(%x: tensor<3x6xf32>, %g: tensor<6xf32>, %all: tensor<3x6xf32>, %long: tensor<4100xf32>) -> (tensor<3x6xf32>, tensor<3x6xf32>, tensor<3x6xf32>, tensor<4100xf32>) {
  %0 = "oneflow.layer_normalization"(%x, %g, %g) {axis = 1, epsilon = 0.5} : (tensor<3x6xf32>, tensor<6xf32>, tensor<6xf32>) -> tensor<3x6xf32>
  %1 = "oneflow.layer_normalization"(%x) {axis = 1, epsilon = 0.5} : (tensor<3x6xf32>) -> tensor<3x6xf32>
  %2 = "oneflow.layer_normalization"(%x, %all, %all) {axis = 0, epsilon = 0.5} : (tensor<3x6xf32>, tensor<3x6xf32>, tensor<3x6xf32>) -> tensor<3x6xf32>
  %3 = "oneflow.layer_normalization"(%long, %long, %long) {axis = 0, epsilon = 0.5} : (tensor<4100xf32>, tensor<4100xf32>, tensor<4100xf32>) -> tensor<4100xf32>
  return %0, %1, %2, %3 : tensor<3x6xf32>, tensor<3x6xf32>, tensor<3x6xf32>, tensor<4100xf32>
}

// -----

// CHECK-LABEL: @attention(
// CHECK-NEXT: "oneflow.attention"(%arg0, %arg1, %arg1, %arg2, %arg3) {{.*}} steps = ["fill"]
// CHECK-NEXT: return
func.func @attention(%q: tensor<3x5x8xf32>, %k: tensor<3x7x8xf32>, %mask: tensor<3x1x1x7xi1>, %low: tensor<f32>) -> tensor<3x5x8xf32> {
  %0 = "oneflow.attention_scores"(%q, %k) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4} : (tensor<3x5x8xf32>, tensor<3x7x8xf32>) -> tensor<3x2x5x7xf32>
  %p = "oneflow.masked_softmax"(%0, %mask, %low) {steps = ["fill"]} : (tensor<3x2x5x7xf32>, tensor<3x1x1x7xi1>, tensor<f32>) -> tensor<3x2x5x7xf32>
  %y = "oneflow.attention_context"(%p, %k) {heads = 2, head_size = 4, value_stride = 4} : (tensor<3x2x5x7xf32>, tensor<3x7x8xf32>) -> tensor<3x5x8xf32>
  return %y : tensor<3x5x8xf32>
}

// -----

// CHECK-LABEL: @expanded_to_its_own_shape(
// CHECK-NEXT: "oneflow.attention"
// CHECK-NEXT: return
func.func @expanded_to_its_own_shape(%q: tensor<3x5x8xf32>, %k: tensor<3x7x8xf32>, %mask: tensor<3x1x1x7xi1>, %low: tensor<f32>) -> tensor<3x5x8xf32> {
  %0 = "oneflow.attention_scores"(%q, %k) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4} : (tensor<3x5x8xf32>, tensor<3x7x8xf32>) -> tensor<3x2x5x7xf32>
  %1 = "oneflow.expand"(%0) {expand_shape = [3, 2, 5, 7]} : (tensor<3x2x5x7xf32>) -> tensor<3x2x5x7xf32>
  %p = "oneflow.masked_softmax"(%1, %mask, %low) {steps = ["fill"]} : (tensor<3x2x5x7xf32>, tensor<3x1x1x7xi1>, tensor<f32>) -> tensor<3x2x5x7xf32>
  %y = "oneflow.attention_context"(%p, %k) {heads = 2, head_size = 4, value_stride = 4} : (tensor<3x2x5x7xf32>, tensor<3x7x8xf32>) -> tensor<3x5x8xf32>
  return %y : tensor<3x5x8xf32>
}

// -----

// CHECK-LABEL: @expanded_scores_are_used(
// CHECK: "oneflow.attention_context"
func.func @expanded_scores_are_used(%q: tensor<3x5x8xf32>, %k: tensor<3x7x8xf32>, %mask: tensor<3x1x1x7xi1>, %low: tensor<f32>) -> (tensor<3x5x8xf32>, tensor<3x2x5x7xf32>) {
  %0 = "oneflow.attention_scores"(%q, %k) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4} : (tensor<3x5x8xf32>, tensor<3x7x8xf32>) -> tensor<3x2x5x7xf32>
  %1 = "oneflow.expand"(%0) {expand_shape = [3, 2, 5, 7]} : (tensor<3x2x5x7xf32>) -> tensor<3x2x5x7xf32>
  %p = "oneflow.masked_softmax"(%1, %mask, %low) {steps = ["fill"]} : (tensor<3x2x5x7xf32>, tensor<3x1x1x7xi1>, tensor<f32>) -> tensor<3x2x5x7xf32>
  %y = "oneflow.attention_context"(%p, %k) {heads = 2, head_size = 4, value_stride = 4} : (tensor<3x2x5x7xf32>, tensor<3x7x8xf32>) -> tensor<3x5x8xf32>
  return %y, %1 : tensor<3x5x8xf32>, tensor<3x2x5x7xf32>
}

// -----

// CHECK-LABEL: @scores_are_used(
// CHECK: "oneflow.attention_context"
func.func @scores_are_used(%q: tensor<3x5x8xf32>, %k: tensor<3x7x8xf32>, %mask: tensor<3x1x1x7xi1>, %low: tensor<f32>) -> (tensor<3x5x8xf32>, tensor<3x2x5x7xf32>) {
  %0 = "oneflow.attention_scores"(%q, %k) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4} : (tensor<3x5x8xf32>, tensor<3x7x8xf32>) -> tensor<3x2x5x7xf32>
  %p = "oneflow.masked_softmax"(%0, %mask, %low) {steps = ["fill"]} : (tensor<3x2x5x7xf32>, tensor<3x1x1x7xi1>, tensor<f32>) -> tensor<3x2x5x7xf32>
  %y = "oneflow.attention_context"(%p, %k) {heads = 2, head_size = 4, value_stride = 4} : (tensor<3x2x5x7xf32>, tensor<3x7x8xf32>) -> tensor<3x5x8xf32>
  return %y, %0 : tensor<3x5x8xf32>, tensor<3x2x5x7xf32>
}

// -----

// CHECK-LABEL: @weights_are_used(
// CHECK: "oneflow.attention_context"
func.func @weights_are_used(%q: tensor<3x5x8xf32>, %k: tensor<3x7x8xf32>, %mask: tensor<3x1x1x7xi1>, %low: tensor<f32>) -> (tensor<3x5x8xf32>, tensor<3x2x5x7xf32>) {
  %0 = "oneflow.attention_scores"(%q, %k) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4} : (tensor<3x5x8xf32>, tensor<3x7x8xf32>) -> tensor<3x2x5x7xf32>
  %p = "oneflow.masked_softmax"(%0, %mask, %low) {steps = ["fill"]} : (tensor<3x2x5x7xf32>, tensor<3x1x1x7xi1>, tensor<f32>) -> tensor<3x2x5x7xf32>
  %y = "oneflow.attention_context"(%p, %k) {heads = 2, head_size = 4, value_stride = 4} : (tensor<3x2x5x7xf32>, tensor<3x7x8xf32>) -> tensor<3x5x8xf32>
  return %y, %p : tensor<3x5x8xf32>, tensor<3x2x5x7xf32>
}

// -----

// CHECK-LABEL: @integer_mask(
// CHECK: "oneflow.attention_context"
func.func @integer_mask(%q: tensor<3x5x8xf32>, %k: tensor<3x7x8xf32>, %mask: tensor<3x1x1x7xi64>, %low: tensor<f32>) -> tensor<3x5x8xf32> {
  %0 = "oneflow.attention_scores"(%q, %k) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4} : (tensor<3x5x8xf32>, tensor<3x7x8xf32>) -> tensor<3x2x5x7xf32>
  %p = "oneflow.masked_softmax"(%0, %mask, %low) {steps = ["fill"]} : (tensor<3x2x5x7xf32>, tensor<3x1x1x7xi64>, tensor<f32>) -> tensor<3x2x5x7xf32>
  %y = "oneflow.attention_context"(%p, %k) {heads = 2, head_size = 4, value_stride = 4} : (tensor<3x2x5x7xf32>, tensor<3x7x8xf32>) -> tensor<3x5x8xf32>
  return %y : tensor<3x5x8xf32>
}

// -----

// CHECK-LABEL: @heads_too_wide_for_the_stack(
// CHECK: "oneflow.attention_context"
func.func @heads_too_wide_for_the_stack(%q: tensor<3x5x2048xf32>, %k: tensor<3x7x2048xf32>, %mask: tensor<3x1x1x7xi1>, %low: tensor<f32>) -> tensor<3x5x2048xf32> {
  %0 = "oneflow.attention_scores"(%q, %k) {heads = 2, head_size = 1024, query_stride = 1024, key_stride = 1024} : (tensor<3x5x2048xf32>, tensor<3x7x2048xf32>) -> tensor<3x2x5x7xf32>
  %p = "oneflow.masked_softmax"(%0, %mask, %low) {steps = ["fill"]} : (tensor<3x2x5x7xf32>, tensor<3x1x1x7xi1>, tensor<f32>) -> tensor<3x2x5x7xf32>
  %y = "oneflow.attention_context"(%p, %k) {heads = 2, head_size = 1024, value_stride = 1024} : (tensor<3x2x5x7xf32>, tensor<3x7x2048xf32>) -> tensor<3x5x2048xf32>
  return %y : tensor<3x5x2048xf32>
}

// -----

// CHECK-LABEL: @heads_in_the_batch(
// CHECK-NEXT: "oneflow.attention"
// CHECK-NEXT: return
func.func @heads_in_the_batch(%q: tensor<3x5x8xf32>, %k: tensor<3x7x8xf32>, %bias: tensor<7xf32>) -> tensor<3x5x8xf32> {
  %0 = "oneflow.attention_scores"(%q, %k) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4} : (tensor<3x5x8xf32>, tensor<3x7x8xf32>) -> tensor<3x2x5x7xf32>
  %1 = "oneflow.reshape"(%0) {shape = [6, 5, 7]} : (tensor<3x2x5x7xf32>) -> tensor<6x5x7xf32>
  %2 = "oneflow.masked_softmax"(%1, %bias) {steps = ["add"]} : (tensor<6x5x7xf32>, tensor<7xf32>) -> tensor<6x5x7xf32>
  %3 = "oneflow.reshape"(%2) {shape = [3, 2, 5, 7]} : (tensor<6x5x7xf32>) -> tensor<3x2x5x7xf32>
  %y = "oneflow.attention_context"(%3, %k) {heads = 2, head_size = 4, value_stride = 4} : (tensor<3x2x5x7xf32>, tensor<3x7x8xf32>) -> tensor<3x5x8xf32>
  return %y : tensor<3x5x8xf32>
}

// -----

// CHECK-LABEL: @mask_on_merged_axes(
// CHECK: "oneflow.attention_context"
func.func @mask_on_merged_axes(%q: tensor<3x5x8xf32>, %k: tensor<3x7x8xf32>, %bias: tensor<6x1x7xf32>) -> tensor<3x5x8xf32> {
  %0 = "oneflow.attention_scores"(%q, %k) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4} : (tensor<3x5x8xf32>, tensor<3x7x8xf32>) -> tensor<3x2x5x7xf32>
  %1 = "oneflow.reshape"(%0) {shape = [6, 5, 7]} : (tensor<3x2x5x7xf32>) -> tensor<6x5x7xf32>
  %2 = "oneflow.masked_softmax"(%1, %bias) {steps = ["add"]} : (tensor<6x5x7xf32>, tensor<6x1x7xf32>) -> tensor<6x5x7xf32>
  %3 = "oneflow.reshape"(%2) {shape = [3, 2, 5, 7]} : (tensor<6x5x7xf32>) -> tensor<3x2x5x7xf32>
  %y = "oneflow.attention_context"(%3, %k) {heads = 2, head_size = 4, value_stride = 4} : (tensor<3x2x5x7xf32>, tensor<3x7x8xf32>) -> tensor<3x5x8xf32>
  return %y : tensor<3x5x8xf32>
}

// -----

// CHECK-LABEL: @softmax_of_other_rows(
// CHECK: "oneflow.attention_context"
func.func @softmax_of_other_rows(%q: tensor<3x5x8xf32>, %k: tensor<3x7x8xf32>, %bias: tensor<5xf32>) -> tensor<3x5x8xf32> {
  %0 = "oneflow.attention_scores"(%q, %k) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4} : (tensor<3x5x8xf32>, tensor<3x7x8xf32>) -> tensor<3x2x5x7xf32>
  %1 = "oneflow.reshape"(%0) {shape = [6, 7, 5]} : (tensor<3x2x5x7xf32>) -> tensor<6x7x5xf32>
  %2 = "oneflow.masked_softmax"(%1, %bias) {steps = ["add"]} : (tensor<6x7x5xf32>, tensor<5xf32>) -> tensor<6x7x5xf32>
  %3 = "oneflow.reshape"(%2) {shape = [3, 2, 5, 7]} : (tensor<6x7x5xf32>) -> tensor<3x2x5x7xf32>
  %y = "oneflow.attention_context"(%3, %k) {heads = 2, head_size = 4, value_stride = 4} : (tensor<3x2x5x7xf32>, tensor<3x7x8xf32>) -> tensor<3x5x8xf32>
  return %y : tensor<3x5x8xf32>
}

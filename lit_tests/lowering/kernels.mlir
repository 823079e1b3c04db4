// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// A tile of two rows by two vectors is carried through the sum, and stored after its post-ops.
// CHECK-LABEL: stream.executable private @matmul_0
// CHECK-COUNT-4: vector.fma {{.*}} : vector<4xf32>
// CHECK-NEXT: scf.yield
// CHECK: arith.addf {{.*}} : vector<4xf32>
// CHECK: arith.select {{.*}} vector<4xf32>
// CHECK: vector.store
// CHECK-LABEL: @packed_matmul(
// CHECK: flow.dispatch @matmul_0::@matmul_0[%{{.+}}](%arg0, %arg1, %arg2) {oneflow.products = 105
func.func @packed_matmul(%x: tensor<5x3xf32>, %w: tensor<1x3x8xf32>, %b: tensor<7xf32>) -> tensor<5x7xf32> {
  %0 = "oneflow.packed_matmul"(%x, %w, %b) {filters = 7, rows = 2, lanes = 4, post_ops = ["add", "relu"]} : (tensor<5x3xf32>, tensor<1x3x8xf32>, tensor<7xf32>) -> tensor<5x7xf32>
  return %0 : tensor<5x7xf32>
}

// -----

// They share one kernel.
// CHECK-LABEL: @equal_layers(
// CHECK-COUNT-2: flow.dispatch @matmul_0::
func.func @equal_layers(%x: tensor<5x4xf32>, %w: tensor<1x4x4xf32>) -> tensor<5x4xf32> {
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 4, rows = 2, lanes = 4} : (tensor<5x4xf32>, tensor<1x4x4xf32>) -> tensor<5x4xf32>
  %1 = "oneflow.packed_matmul"(%0, %w) {filters = 4, rows = 2, lanes = 4} : (tensor<5x4xf32>, tensor<1x4x4xf32>) -> tensor<5x4xf32>
  return %1 : tensor<5x4xf32>
}

// -----

// CHECK-LABEL: stream.executable private @conv_0
// CHECK-COUNT-3: vector.fma {{.*}} : vector<4xf32>
// CHECK-LABEL: @packed_conv(
// CHECK: %[[PADDED:.+]] = tensor.pad %arg0 low[0, 1, 1, 0] high[0, 1, 1, 0]
// CHECK: flow.dispatch @conv_0::@conv_0[%{{.+}}](%[[PADDED]], %arg1)
func.func @packed_conv(%x: tensor<1x5x5x3xf32>, %w: tensor<1x27x4xf32>) -> tensor<1x5x5x4xf32> {
  %0 = "oneflow.packed_conv"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], filters = 4, rows = 3, lanes = 4} : (tensor<1x5x5x3xf32>, tensor<1x27x4xf32>) -> tensor<1x5x5x4xf32>
  return %0 : tensor<1x5x5x4xf32>
}

// -----

// The input is not padded. Two loops multiply the lines in the padding by 0; in the third, each of
// two pixels has three taps.
// CHECK-LABEL: stream.executable private @depthwise_conv_0
// CHECK-COUNT-8: vector.fma {{.*}} : vector<4xf32>
// CHECK-NEXT: scf.yield
// CHECK-LABEL: @depthwise_conv(
// CHECK: flow.dispatch @depthwise_conv_0::@depthwise_conv_0[%{{.+}}](%arg0, %arg1)
func.func @depthwise_conv(%x: tensor<1x2x2x4xf32>, %w: tensor<3x3x4xf32>) -> tensor<1x2x2x4xf32> {
  %0 = "oneflow.depthwise_conv"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], lanes = 4} : (tensor<1x2x2x4xf32>, tensor<3x3x4xf32>) -> tensor<1x2x2x4xf32>
  return %0 : tensor<1x2x2x4xf32>
}

// -----

// CHECK-LABEL: stream.executable private @window_maximum_0
// CHECK: arith.constant 0xFF800000 : f32
// CHECK-COUNT-5: arith.maximumf {{.*}} : vector<4xf32>
// CHECK-NEXT: scf.yield
// CHECK-LABEL: @window_maximum(
// CHECK: flow.dispatch @window_maximum_0::@window_maximum_0[%{{.+}}](%arg0)
func.func @window_maximum(%x: tensor<1x5x5x4xf32>) -> tensor<1x3x3x4xf32> {
  %0 = "oneflow.window_maximum"(%x) {kernel_size = [2, 2], strides = [2, 2], dilation_rate = [1, 1], padding_before = [0, 0], ceil_mode = true, lanes = 4} : (tensor<1x5x5x4xf32>) -> tensor<1x3x3x4xf32>
  return %0 : tensor<1x3x3x4xf32>
}

// -----

// CHECK-LABEL: stream.executable private @channel_mean_0
// CHECK-COUNT-2: arith.addf {{.*}} : vector<4xf32>
// CHECK: arith.divf {{.*}} : vector<4xf32>
// CHECK: vector.store
// CHECK-LABEL: @channel_mean(
// CHECK: flow.dispatch @channel_mean_0
func.func @channel_mean(%x: tensor<2x3x5x4xf32>) -> tensor<2x1x1x4xf32> {
  %0 = "oneflow.channel_mean"(%x) {lanes = 4} : (tensor<2x3x5x4xf32>) -> tensor<2x1x1x4xf32>
  return %0 : tensor<2x1x1x4xf32>
}

// -----

// CHECK-LABEL: stream.executable private @normalization_0
// CHECK-COUNT-3: vector.reduction <add>
// CHECK: math.sqrt {{.*}} : f32
// CHECK: vector.store
// CHECK-LABEL: @row_normalization(
// CHECK: flow.dispatch @normalization_0::@normalization_0[%{{.+}}](%arg0, %arg1, %arg2)
func.func @row_normalization(%x: tensor<3x8xf32>, %g: tensor<8xf32>, %b: tensor<8xf32>) -> tensor<3x8xf32> {
  %0 = "oneflow.row_normalization"(%x, %g, %b) {epsilon = 0.5, lanes = 4} : (tensor<3x8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<3x8xf32>
  return %0 : tensor<3x8xf32>
}

// -----

// The scores of only 48 keys exist at a time, on the stack.
// CHECK-LABEL: stream.executable private @attention_0
// CHECK: memref.alloca() {{.*}} : memref<192xf32>
// CHECK-COUNT-2: vector.fma
// CHECK: arith.maximumf {{.*}} : vector<4xf32>
// CHECK-COUNT-2: vector.fma
// CHECK-LABEL: @attention(
// CHECK-NOT: linalg.generic
// CHECK: flow.dispatch @attention_0::@attention_0[%{{.+}}](%arg0, %arg1, %arg1, %arg2)
// CHECK-NEXT: return
func.func @attention(%q: tensor<3x5x8xf32>, %k: tensor<3x70x8xf32>, %mask: tensor<70xf32>) -> tensor<3x5x8xf32> {
  %0 = "oneflow.attention"(%q, %k, %k, %mask) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4, value_stride = 4, rows = 2, vectors = 1, lanes = 4, steps = ["add"]} : (tensor<3x5x8xf32>, tensor<3x70x8xf32>, tensor<3x70x8xf32>, tensor<70xf32>) -> tensor<3x5x8xf32>
  return %0 : tensor<3x5x8xf32>
}

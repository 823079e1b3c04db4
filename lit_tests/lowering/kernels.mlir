// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// A tile of two rows by two vectors is carried through the sum, and stored after its post-ops.
// Before that it asks for the next tile's place in the result, and at each step for the next rows.
// CHECK-LABEL: stream.executable private @matmul_0
// CHECK: memref.prefetch {{.*}}, write,
// CHECK: memref.prefetch {{.*}}, read,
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

// The vectors of a row go through an activation together.
// CHECK-LABEL: stream.executable private @matmul_0
// CHECK: arith.divf {{.*}} : vector<16xf32>
// CHECK-LABEL: @activated(
func.func @activated(%x: tensor<5x20xf32>, %w: tensor<1x20x16xf32>) -> tensor<5x16xf32> {
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 16, rows = 2, lanes = 4, post_ops = ["silu"]} : (tensor<5x20xf32>, tensor<1x20x16xf32>) -> tensor<5x16xf32>
  return %0 : tensor<5x16xf32>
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

// The scores of only 48 keys exist at a time, on the stack. The queries are transposed in registers.
// CHECK-LABEL: stream.executable private @attention_0
// CHECK: memref.alloca() {{.*}} : memref<192xf32>
// CHECK-COUNT-8: vector.shuffle
// CHECK-COUNT-2: vector.fma
// CHECK: arith.cmpf ogt, {{.*}} : vector<4xf32>
// CHECK-COUNT-2: vector.fma
// CHECK-LABEL: @attention(
// CHECK-NOT: linalg.generic
// CHECK: flow.dispatch @attention_0::@attention_0[%{{.+}}](%arg0, %arg1, %arg1, %arg2)
// CHECK-NEXT: return
func.func @attention(%q: tensor<3x5x8xf32>, %k: tensor<3x70x8xf32>, %mask: tensor<70xf32>) -> tensor<3x5x8xf32> {
  %0 = "oneflow.attention"(%q, %k, %k, %mask) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4, value_stride = 4, rows = 2, vectors = 1, lanes = 4, steps = ["add"]} : (tensor<3x5x8xf32>, tensor<3x70x8xf32>, tensor<3x70x8xf32>, tensor<70xf32>) -> tensor<3x5x8xf32>
  return %0 : tensor<3x5x8xf32>
}

// -----

// Four tiles, each with 6 x 6 places. The transformed weights exist only on the stack.
// CHECK-LABEL: stream.executable private @winograd_matmul_1
// CHECK: memref.alloca() {{.*}} : memref<96xf32>
// CHECK-LABEL: @winograd_conv(
// CHECK: flow.dispatch @winograd_input_{{.*}}(%arg0){{.*}} -> tensor<1x6x6x4x4xf32>
// CHECK: flow.dispatch @winograd_matmul_{{.*}}, %arg1)
// CHECK: flow.dispatch @winograd_result_
// CHECK-NEXT: return
func.func @winograd_conv(%a: tensor<1x8x8x4xf32>, %b: tensor<1x36x4xf32>) -> tensor<1x8x8x4xf32> {
  %0 = "oneflow.winograd_conv"(%a, %b) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], filters = 4, rows = 4, lanes = 4} : (tensor<1x8x8x4xf32>, tensor<1x36x4xf32>) -> tensor<1x8x8x4xf32>
  return %0 : tensor<1x8x8x4xf32>
}

// -----

// Of the wide image, only three lines of four channels exist at a time.
// CHECK-LABEL: stream.executable private @inverted_residual_0
// CHECK: memref.alloca() {{.*}} : memref<60xf32>
// CHECK-LABEL: @expanding_depthwise_conv(
// CHECK: flow.dispatch @inverted_residual_
// CHECK-NEXT: return
func.func @expanding_depthwise_conv(%a: tensor<1x5x5x2xf32>, %b: tensor<2x2x4xf32>, %c: tensor<3x3x8xf32>) -> tensor<1x5x5x8xf32> {
  %0 = "oneflow.expanding_depthwise_conv"(%a, %b, %c) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], filters = 8, rows = 5, vectors = 1, lanes = 4} : (tensor<1x5x5x2xf32>, tensor<2x2x4xf32>, tensor<3x3x8xf32>) -> tensor<1x5x5x8xf32>
  return %0 : tensor<1x5x5x8xf32>
}

// -----

// One pass gives the integers, and how far each sample is out of range.
// CHECK-LABEL: @checked_quantize(
// CHECK: flow.dispatch @quantize_{{.*}} -> (tensor<3x8xi8>, tensor<3x1xf32>)
// CHECK: cf.assert {{.*}}far outside the range
func.func @checked_quantize(%a: tensor<3x8xf32>, %b: tensor<8xf32>) -> tensor<3x8xui8> {
  %0 = "oneflow.checked_quantize"(%a, %b) {low = -9.0, high = 9.0, share = 0.1, stored_as = "uint8", lanes = 4} : (tensor<3x8xf32>, tensor<8xf32>) -> tensor<3x8xui8>
  return %0 : tensor<3x8xui8>
}

// -----

// An image is quantised, interleaved and padded in one pass, which gives an excess for each line.
// CHECK-LABEL: @quantize_image(
// CHECK-NOT: linalg.generic
// CHECK: flow.dispatch @quantize_image_{{.*}} -> (tensor<1x4x10x4xi8>, tensor<1x4xf32>)
// CHECK: cf.assert {{.*}}far outside the range
func.func @quantize_image(%a: tensor<1x3x2x8xf32>, %b: tensor<3xf32>) -> tensor<1x4x10x4xui8> {
  %0 = "oneflow.quantize_image"(%a, %b) {low = -9.0, high = 9.0, share = 0.1, stored_as = "uint8", padding = [1, 1], channels = 4, lanes = 4} : (tensor<1x3x2x8xf32>, tensor<3xf32>) -> tensor<1x4x10x4xui8>
  return %0 : tensor<1x4x10x4xui8>
}

// -----

// The pairs of `pmaddwd` are stored as it reads them, and the host reads one number for all checks.
// CHECK-LABEL: @widened(
// CHECK: flow.dispatch @quantize_{{.*}} -> (tensor<3x8xi16>, tensor<3x1xf32>)
// CHECK-NOT: arith.extsi
// CHECK: flow.dispatch @matmul_{{.*}}tensor<3x8xi16>
// CHECK: tensor.extract
// CHECK-NOT: tensor.extract
// CHECK-COUNT-2: cf.assert
func.func @widened(%a: tensor<3x8xf32>, %b: tensor<8xf32>, %w: tensor<1x4x8x2xi8>) -> tensor<3x8xi8> {
  %0 = "oneflow.checked_quantize"(%a, %b) {low = -9.0, high = 9.0, share = 0.1, stored_as = "int16", lanes = 4} : (tensor<3x8xf32>, tensor<8xf32>) -> tensor<3x8xf16>
  %1:2 = "oneflow.quantizing_matmul"(%0, %w, %b) {low = -9.0, high = 9.0, share = 0.1, filters = 8, rows = 3, lanes = 8, dot_product = "pmaddwd"} : (tensor<3x8xf16>, tensor<1x4x8x2xi8>, tensor<8xf32>) -> (tensor<3x8xf32>, tensor<3x8xi8>)
  return %1#1 : tensor<3x8xi8>
}

// -----

// CHECK-LABEL: @quantizing_matmul(
// CHECK: flow.dispatch @matmul_{{.*}} -> (tensor<5x4xi8>, tensor<5x1xf32>, tensor<5x4xf32>)
// CHECK: cf.assert {{.*}}far outside the range{{.*}}'next'
func.func @quantizing_matmul(%a: tensor<5x3xf32>, %b: tensor<1x3x4xf32>, %c: tensor<4xf32>) -> (tensor<5x4xf32>, tensor<5x4xi8>) {
  %0:2 = "oneflow.quantizing_matmul"(%a, %b, %c) {low = -9.0, high = 9.0, share = 0.1, filters = 4, rows = 2, lanes = 4, checked_module = "next"} : (tensor<5x3xf32>, tensor<1x3x4xf32>, tensor<4xf32>) -> (tensor<5x4xf32>, tensor<5x4xi8>)
  return %0#0, %0#1 : tensor<5x4xf32>, tensor<5x4xi8>
}

// -----

// Floats that nothing reads are not stored.
// CHECK-LABEL: @quantizing_conv(
// CHECK: flow.dispatch @conv_{{.*}} -> (tensor<1x5x5x4xi8>, tensor<1x4xf32>)
func.func @quantizing_conv(%a: tensor<1x5x5x3xf32>, %b: tensor<1x27x4xf32>, %c: tensor<4xf32>) -> tensor<1x5x5x4xi8> {
  %0:2 = "oneflow.quantizing_conv"(%a, %b, %c) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], low = -9.0, high = 9.0, share = 0.1, filters = 4, rows = 2, lanes = 4} : (tensor<1x5x5x3xf32>, tensor<1x27x4xf32>, tensor<4xf32>) -> (tensor<1x5x5x4xf32>, tensor<1x5x5x4xi8>)
  return %0#1 : tensor<1x5x5x4xi8>
}

// -----

// CHECK-LABEL: @sort_edges(
// CHECK: cf.assert {{.*}}out of range for the size 4
// CHECK: cf.assert {{.*}}out of range for the size 5
// CHECK: flow.dispatch @count_edges_
// CHECK: flow.dispatch @place_edges_
// CHECK: flow.dispatch @sort_edges_
func.func @sort_edges(%a: tensor<9xi64>, %b: tensor<9xi64>) -> (tensor<6xi64>, tensor<9xi32>) {
  %0:2 = "oneflow.sort_edges"(%a, %b) {source_rows = 4, target_rows = 5} : (tensor<9xi64>, tensor<9xi64>) -> (tensor<6xi64>, tensor<9xi32>)
  return %0#0, %0#1 : tensor<6xi64>, tensor<9xi32>
}

// -----

// A row is stored only after its last edge.
// CHECK-LABEL: stream.executable private @sum_of_rows_0
// CHECK-COUNT-2: arith.addf {{.*}} : vector<4xf32>
// CHECK-NEXT: scf.yield
// CHECK: vector.store
// CHECK-LABEL: @sum_of_rows(
// CHECK: flow.dispatch @sum_of_rows_0
func.func @sum_of_rows(%a: tensor<4x8xf32>, %b: tensor<6xi64>, %c: tensor<9xi32>) -> tensor<5x8xf32> {
  %0 = "oneflow.sum_of_rows"(%a, %b, %c) {lanes = 4, vectors = 2} : (tensor<4x8xf32>, tensor<6xi64>, tensor<9xi32>) -> tensor<5x8xf32>
  return %0 : tensor<5x8xf32>
}

// -----

// The product is rounded before it is added, as in eager.
// CHECK-LABEL: stream.executable private @sum_of_rows_0
// CHECK-COUNT-2: arith.mulf {{.*}} : vector<4xf32>
// CHECK-COUNT-2: arith.addf {{.*}} : vector<4xf32>
// CHECK-LABEL: @scaled_sum_of_rows(
// CHECK: flow.dispatch @sum_of_rows_0
func.func @scaled_sum_of_rows(%a: tensor<4x8xf32>, %b: tensor<6xi64>, %c: tensor<9xi32>, %d: tensor<9x1xf32>) -> tensor<5x8xf32> {
  %0 = "oneflow.scaled_sum_of_rows"(%a, %b, %c, %d) {lanes = 4, vectors = 2} : (tensor<4x8xf32>, tensor<6xi64>, tensor<9xi32>, tensor<9x1xf32>) -> tensor<5x8xf32>
  return %0 : tensor<5x8xf32>
}

// -----

// CHECK-LABEL: @interleave(
// CHECK-NOT: tensor.pad
// CHECK: flow.dispatch @interleave_0{{.*}} -> tensor<1x7x9x3xf32>
func.func @interleave(%x: tensor<1x3x5x5xf32>) -> tensor<1x7x9x3xf32> {
  %0 = "oneflow.interleave"(%x) {padding = [1, 2]} : (tensor<1x3x5x5xf32>) -> tensor<1x7x9x3xf32>
  return %0 : tensor<1x7x9x3xf32>
}

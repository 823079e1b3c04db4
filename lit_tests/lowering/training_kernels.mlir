// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// One pass sums the distances from the first row, and their squares, in float64.
// CHECK-LABEL: stream.executable private @moments_0
// CHECK: %[[DISTANCE:.+]] = arith.subf {{.*}} : vector<4xf64>
// CHECK-NEXT: arith.mulf %[[DISTANCE]], %[[DISTANCE]]
// CHECK-COUNT-2: arith.addf {{.*}} : vector<4xf64>
// CHECK-LABEL: @channel_moments(
// CHECK: %[[SUMS:.+]] = flow.dispatch @moments_0{{.*}}(%arg0){{.*}} -> tensor<1x2x8xf64>
// CHECK: flow.dispatch @moments_end_1{{.*}}(%[[SUMS]], %arg0)
func.func @channel_moments(%a: tensor<3x8xf32>) -> (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) {
  %0:4 = "oneflow.channel_moments"(%a) {epsilon = 0.5, lanes = 4} : (tensor<3x8xf32>) -> (tensor<8xf32>, tensor<8xf32>, tensor<8xf32>, tensor<8xf32>)
  return %0#0, %0#1, %0#2, %0#3 : tensor<8xf32>, tensor<8xf32>, tensor<8xf32>, tensor<8xf32>
}

// -----

// The mean is subtracted first, and the ReLU comes before the only store.
// CHECK-LABEL: stream.executable private @batch_norm_0
// CHECK: arith.subf {{.*}} : vector<4xf32>
// CHECK-COUNT-2: arith.mulf {{.*}} : vector<4xf32>
// CHECK-NEXT: arith.addf
// CHECK-NOT: vector.store
// CHECK: arith.select
// CHECK: vector.store
// CHECK-NOT: vector.store
// CHECK-LABEL: @channel_normalization(
// CHECK: flow.dispatch @batch_norm_0{{.*}}(%arg0, %arg1, %arg2, %arg3, %arg4)
// CHECK-NEXT: return
func.func @channel_normalization(%a: tensor<3x8xf32>, %b: tensor<8xf32>, %c: tensor<8xf32>, %d: tensor<8xf32>, %e: tensor<8xf32>) -> tensor<3x8xf32> {
  %0 = "oneflow.channel_normalization"(%a, %b, %c, %d, %e) {lanes = 4, post_ops = ["relu"]} : (tensor<3x8xf32>, tensor<8xf32>, tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) -> tensor<3x8xf32>
  return %0 : tensor<3x8xf32>
}

// -----

// Two sums for each channel give the gradients of gamma and beta, and three factors for that of x.
// CHECK-LABEL: @channel_normalization_grad(
// CHECK: %[[SUMS:.+]] = flow.dispatch @batch_norm_sums_0{{.*}}(%arg0, %arg1, %arg2){{.*}} -> tensor<1x2x8xf64>
// CHECK: %[[END:.+]]:5 = flow.dispatch @batch_norm_sums_end_1{{.*}}(%[[SUMS]], %arg0, %arg3, %arg4)
// CHECK: %[[DX:.+]] = flow.dispatch @batch_norm_grad_2{{.*}}(%arg0, %arg1, %arg2, %[[END]]#2, %[[END]]#3, %[[END]]#4)
// CHECK-NEXT: return %[[END]]#0, %[[END]]#1, %[[DX]]
func.func @channel_normalization_grad(%a: tensor<3x8xf32>, %b: tensor<3x8xf32>, %c: tensor<8xf32>, %d: tensor<8xf32>, %e: tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>, tensor<3x8xf32>) {
  %0:3 = "oneflow.channel_normalization_grad"(%a, %b, %c, %d, %e) {lanes = 4} : (tensor<3x8xf32>, tensor<3x8xf32>, tensor<8xf32>, tensor<8xf32>, tensor<8xf32>) -> (tensor<8xf32>, tensor<8xf32>, tensor<3x8xf32>)
  return %0#0, %0#1, %0#2 : tensor<8xf32>, tensor<8xf32>, tensor<3x8xf32>
}

// -----

// A pixel gathers two vectors from the windows that cover it, so `dy` is not padded or dilated.
// CHECK-LABEL: stream.executable private @depthwise_data_grad_0
// CHECK-COUNT-2: vector.fma {{.*}} : vector<4xf32>
// CHECK-NEXT: scf.yield
// CHECK-COUNT-2: vector.store
// CHECK-LABEL: @depthwise_data_grad(
// CHECK: flow.dispatch @depthwise_data_grad_0{{.*}}(%arg0, %arg1)
// CHECK-NEXT: return
func.func @depthwise_data_grad(%a: tensor<1x3x3x8xf32>, %b: tensor<3x3x8xf32>) -> tensor<1x5x5x8xf32> {
  %0 = "oneflow.depthwise_data_grad"(%a, %b) {kernel_size = [3, 3], strides = [2, 2], dilation_rate = [1, 1], padding_before = [1, 1], shape = [1, 5, 5, 8], lanes = 4} : (tensor<1x3x3x8xf32>, tensor<3x3x8xf32>) -> tensor<1x5x5x8xf32>
  return %0 : tensor<1x5x5x8xf32>
}

// -----

// A task has one line of three taps, and masks the padding. The 400 pixels are summed in two parts.
// CHECK-LABEL: stream.executable private @depthwise_filter_grad_0
// CHECK: vector.maskedload
// CHECK-COUNT-3: vector.fma {{.*}} : vector<4xf32>
// CHECK-NEXT: scf.yield
// CHECK-LABEL: @depthwise_filter_grad(
// CHECK: %[[PARTS:.+]] = flow.dispatch @depthwise_filter_grad_0{{.*}}(%arg0, %arg1){{.*}} -> tensor<2x3x3x4xf32>
// CHECK: linalg.generic {{.*}}"reduction"{{.*}} ins(%[[PARTS]] :
func.func @depthwise_filter_grad(%a: tensor<1x20x20x4xf32>, %b: tensor<1x20x20x4xf32>) -> tensor<3x3x4xf32> {
  %0 = "oneflow.depthwise_filter_grad"(%a, %b) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], lanes = 4} : (tensor<1x20x20x4xf32>, tensor<1x20x20x4xf32>) -> tensor<3x3x4xf32>
  return %0 : tensor<3x3x4xf32>
}

// -----

// One kernel finds each window's winning tap. In the other, a pixel adds up the windows that it won.
// CHECK-LABEL: stream.executable private @window_maximum_grad_1
// CHECK: %[[WON:.+]] = arith.cmpi eq, {{.*}} : vector<4xi32>
// CHECK: arith.select %[[WON]],
// CHECK-NEXT: arith.addf
// CHECK-LABEL: @window_maximum_grad(
// CHECK: %[[TAPS:.+]] = flow.dispatch @window_argmax_0{{.*}}(%arg0){{.*}} -> tensor<1x2x2x4xi32>
// CHECK: flow.dispatch @window_maximum_grad_1{{.*}}(%arg1, %[[TAPS]])
func.func @window_maximum_grad(%a: tensor<1x4x4x4xf32>, %b: tensor<1x2x2x4xf32>) -> tensor<1x4x4x4xf32> {
  %0 = "oneflow.window_maximum_grad"(%a, %b) {kernel_size = [2, 2], strides = [2, 2], dilation_rate = [1, 1], padding_before = [0, 0], lanes = 4} : (tensor<1x4x4x4xf32>, tensor<1x2x2x4xf32>) -> tensor<1x4x4x4xf32>
  return %0 : tensor<1x4x4x4xf32>
}

// -----

// A NaN at the border is summed again, in float64. The sum of a tap stops short if it meets padding.
// CHECK-LABEL: stream.executable private @mend_border_0
// CHECK: scf.if
// CHECK: arith.cmpf une
// CHECK: scf.if
// CHECK: arith.select
// CHECK: arith.addf {{.*}} : f64
// CHECK-LABEL: @mend_border(
// CHECK: flow.dispatch @mend_border_0{{.*}}(%arg0, %arg1, %arg2){{.*}} -> tensor<1x5x5x4xf32>
func.func @mend_border(%a: tensor<1x5x5x4xf32>, %b: tensor<1x5x5x2xf32>, %c: tensor<2x3x3x4xf32>) -> tensor<1x5x5x4xf32> {
  %0 = "oneflow.mend_border"(%a, %b, %c) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], groups = 1, perm = [0, 1, 2, 3], lanes = 4} : (tensor<1x5x5x4xf32>, tensor<1x5x5x2xf32>, tensor<2x3x3x4xf32>) -> tensor<1x5x5x4xf32>
  return %0 : tensor<1x5x5x4xf32>
}

// -----

// Two phases are copied, and the pixels of the other two are stored with no load.
// CHECK-LABEL: stream.executable private @interleave_phases_0
// CHECK: scf.if
// CHECK: vector.load
// CHECK: scf.if
// CHECK: vector.load
// CHECK: scf.if
// CHECK-NOT: vector.load
// CHECK: vector.store
// CHECK-LABEL: @interleave_phases(
// CHECK: flow.dispatch @interleave_phases_0{{.*}}(%arg0, %arg1){{.*}} -> tensor<1x5x5x4xf32>
func.func @interleave_phases(%a: tensor<1x3x3x4xf32>, %b: tensor<1x2x2x4xf32>) -> tensor<1x5x5x4xf32> {
  %0 = "oneflow.interleave_phases"(%a, %b) {phases = [0, 3], strides = [2, 2], shape = [1, 5, 5, 4], lanes = 4} : (tensor<1x3x3x4xf32>, tensor<1x2x2x4xf32>) -> tensor<1x5x5x4xf32>
  return %0 : tensor<1x5x5x4xf32>
}

// -----

// Each pixel is written once, as a copy or as zeros. The first column is removed.
// CHECK-LABEL: stream.executable private @pad_0
// CHECK: scf.if
// CHECK: vector.load
// CHECK: vector.store
// CHECK: scf.if
// CHECK-NOT: vector.load
// CHECK: vector.store
// CHECK-LABEL: @pad_image(
// CHECK-NOT: tensor.pad
// CHECK: flow.dispatch @pad_0{{.*}}(%arg0){{.*}} -> tensor<1x4x4x4xf32>
func.func @pad_image(%a: tensor<1x3x3x4xf32>) -> tensor<1x4x4x4xf32> {
  %0 = "oneflow.pad_image"(%a) {before = [1, -1], after = [0, 2], lanes = 4} : (tensor<1x3x3x4xf32>) -> tensor<1x4x4x4xf32>
  return %0 : tensor<1x4x4x4xf32>
}

// -----

// The image is read in place, and the three taps of a line are the 12 columns of one matmul.
// The 16 pixels make two parts, which are added in float64.
// CHECK-LABEL: stream.executable private @filter_grad_end_1
// CHECK: arith.addf {{.*}} : vector<4xf64>
// CHECK-LABEL: stream.executable private @filter_grad_0
// CHECK-COUNT-2: vector.fma {{.*}} : vector<4xf32>
// CHECK-NEXT: scf.yield
// CHECK-LABEL: @window_products(
// CHECK: flow.dispatch @filter_grad_0{{.*}}(%arg0, %arg1){{.*}} -> tensor<2x1x2x3x12xf32>
// CHECK: flow.dispatch @filter_grad_end_1{{.*}} -> tensor<2x4x3x3xf32>
func.func @window_products(%a: tensor<1x4x4x2xf32>, %b: tensor<1x6x6x4xf32>) -> tensor<2x4x3x3xf32> {
  %0 = "oneflow.window_products"(%a, %b) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0], groups = 1, rows = 2, vectors = 1, lanes = 4, part = 8} : (tensor<1x4x4x2xf32>, tensor<1x6x6x4xf32>) -> tensor<2x4x3x3xf32>
  return %0 : tensor<2x4x3x3xf32>
}

// -----

// Both images become four tiles of 36 places, and each place has a matmul. The last kernel gets the
// images too, for the taps that it must sum directly.
// CHECK-LABEL: @winograd_filter_grad(
// CHECK-NOT: tensor.pad
// CHECK: flow.dispatch @winograd_input_0{{.*}}(%arg0){{.*}} -> tensor<4x36x4xf32>
// CHECK: flow.dispatch @winograd_input_1{{.*}}(%arg1){{.*}} -> tensor<4x36x8xf32>
// CHECK: %[[SUMS:.+]] = flow.dispatch @winograd_matmul_2{{.*}} -> tensor<1x36x4x8xf32>
// CHECK: flow.dispatch @winograd_taps_3{{.*}}(%[[SUMS]], %arg0, %arg1)
func.func @winograd_filter_grad(%a: tensor<1x8x8x4xf32>, %b: tensor<1x8x8x8xf32>) -> tensor<4x8x3x3xf32> {
  %0 = "oneflow.winograd_filter_grad"(%a, %b) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], rows = 2, vectors = 1, lanes = 4} : (tensor<1x8x8x4xf32>, tensor<1x8x8x8xf32>) -> tensor<4x8x3x3xf32>
  return %0 : tensor<4x8x3x3xf32>
}

// -----

// The left operand is not transposed in memory. A chunk of the right one is copied to the stack, and
// alpha is applied after the last chunk.
// CHECK-LABEL: stream.executable private @matmul_0
// CHECK: memref.alloca() {{.*}} : memref<2048xf32>
// CHECK-COUNT-4: vector.fma {{.*}} : vector<4xf32>
// CHECK-NEXT: scf.yield
// CHECK: scf.if
// CHECK-COUNT-2: arith.mulf {{.*}} : vector<4xf32>
// CHECK-LABEL: @strided_matmul(
// CHECK: flow.dispatch @matmul_0{{.*}}(%arg0, %arg1)
func.func @strided_matmul(%a: tensor<3x6xf32>, %b: tensor<3x8xf32>) -> tensor<6x8xf32> {
  %0 = "oneflow.strided_matmul"(%a, %b) {perm_a = [1, 0], perm_b = [0, 1], perm_result = [0, 1], rows = 2, vectors = 2, lanes = 4, alpha = 0.5} : (tensor<3x6xf32>, tensor<3x8xf32>) -> tensor<6x8xf32>
  return %0 : tensor<6x8xf32>
}

// -----

// A square of four filters by four channels is transposed in registers.
// CHECK-LABEL: stream.executable private @panels_0
// CHECK-COUNT-4: vector.maskedload
// CHECK-COUNT-8: vector.shuffle
// CHECK-COUNT-4: vector.store
// CHECK-LABEL: @weight_panels(
// CHECK: flow.dispatch @panels_0{{.*}}(%arg0){{.*}} -> tensor<2x4x4xf32>
func.func @weight_panels(%a: tensor<8x4xf32>) -> tensor<2x4x4xf32> {
  %0 = "oneflow.weight_panels"(%a) {sizes = [8, 4], strides = [4, 1], offset = 0, groups = 1, vectors = 1, lanes = 4} : (tensor<8x4xf32>) -> tensor<2x4x4xf32>
  return %0 : tensor<2x4x4xf32>
}

// -----

// One sweep sums a row's squares, and the next divides by the sum. The squares are never stored.
// CHECK-LABEL: stream.executable private @rows_0
// CHECK: arith.mulf %[[X:.+]], %[[X]] : vector<4xf32>
// CHECK-NOT: vector.store
// CHECK: vector.reduction <add>
// CHECK: arith.divf {{.*}} : vector<4xf32>
// CHECK: vector.store
// CHECK: vector.maskedstore
// CHECK-LABEL: @fused_rows(
// CHECK: flow.dispatch @rows_0{{.*}}(%arg0){{.*}} -> (tensor<3x8xf32>, tensor<3x1xf32>)
// CHECK-NEXT: return
func.func @fused_rows(%a: tensor<3x8xf32>) -> (tensor<3x8xf32>, tensor<3x1xf32>) {
  %0:2 = "oneflow.fused_rows"(%a) {shape = [3, 8], steps = ["square %0", "sum %1", "div %0 %2"], results = [3, 2], forms = ["elements", "rows"], lanes = 4} : (tensor<3x8xf32>) -> (tensor<3x8xf32>, tensor<3x1xf32>)
  return %0#0, %0#1 : tensor<3x8xf32>, tensor<3x1xf32>
}

// -----

// The result is tied to the state's memory. The last two of the ten elements are masked.
// CHECK-LABEL: stream.executable private @update_0
// CHECK: arith.mulf {{.*}} : vector<4xf32>
// CHECK-NEXT: arith.subf
// CHECK: vector.store
// CHECK: scf.if
// CHECK-COUNT-2: vector.maskedload
// CHECK: vector.maskedstore
// CHECK-LABEL: @overwrite_state(
// CHECK: flow.dispatch @update_0{{.*}}(%[[STATE:.+]], %arg0){{.*}} -> %[[STATE]]
func.func @overwrite_state(%g: tensor<10xf32>) {
  %s = "oneflow.state"() {op_name = "s"} : () -> tensor<10xf32>
  %0 = "oneflow.overwrite_state"(%s, %g) {operand_segment_sizes = [1, 1], steps = ["mul %1 0.5", "sub %0 %2"], results = [3], lanes = 4} : (tensor<10xf32>, tensor<10xf32>) -> tensor<10xf32>
  "oneflow.update_state"(%0) {op_name = "s"} : (tensor<10xf32>) -> ()
  return
}

// -----

// The indices are checked, and then a task copies a row.
// CHECK-LABEL: stream.executable private @lookup_0
// CHECK: %[[ROW:.+]] = vector.load{{.*}}vector<4xf32>
// CHECK: vector.store %[[ROW]],
// CHECK-LABEL: @table_rows(
// CHECK: cf.assert {{.*}}out of range for the size 5
// CHECK: flow.dispatch @lookup_0{{.*}}(%arg0, %arg1)
func.func @table_rows(%a: tensor<5x4xf32>, %b: tensor<3xi64>) -> tensor<3x4xf32> {
  %0 = "oneflow.table_rows"(%a, %b) {lanes = 4} : (tensor<5x4xf32>, tensor<3xi64>) -> tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}

// -----

// A task clears its rows of the table, and adds only to those.
// CHECK-LABEL: stream.executable private @segment_sum_0
// CHECK-NOT: vector.load
// CHECK: vector.store
// CHECK: scf.if
// CHECK-COUNT-2: vector.load
// CHECK-NEXT: arith.addf {{.*}} : vector<4xf32>
// CHECK: vector.store
// CHECK-LABEL: @sum_into_table(
// CHECK: cf.assert {{.*}}out of range for the size 5
// CHECK: flow.dispatch @segment_sum_0{{.*}}(%arg0, %arg1)
func.func @sum_into_table(%a: tensor<3x4xf32>, %b: tensor<3xi64>) -> tensor<5x4xf32> {
  %0 = "oneflow.sum_into_table"(%a, %b) {rows = 5, lanes = 4} : (tensor<3x4xf32>, tensor<3xi64>) -> tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

// Each lane has its own counter for Threefry's 20 rounds. The mask is stored as bytes.
// CHECK-LABEL: stream.executable private @random_mask_0
// CHECK: arith.constant dense<[0, 1, 2, 3]> : vector<4xi32>
// CHECK-COUNT-20: arith.shli {{.*}} : vector<4xi32>
// CHECK: vector.maskedstore {{.*}}vector<4xi8>
// CHECK-LABEL: @vector_random_mask(
// CHECK: flow.dispatch @random_mask_0{{.*}}(%arg0){{.*}} -> tensor<2x5xi8>
func.func @vector_random_mask(%a: tensor<i64>) -> tensor<2x5xi1> {
  %0 = "oneflow.vector_random_mask"(%a) {shape = [2, 5], rate = 0.25, lanes = 4} : (tensor<i64>) -> tensor<2x5xi1>
  return %0 : tensor<2x5xi1>
}

// RUN: %opt --canonicalize | %reparse | FileCheck %s
// It also runs before any other pass.
// RUN: %opt --dce | %reparse | FileCheck %s

// CHECK-LABEL: @four_adds(
// CHECK-NEXT: %[[A:.+]] = "oneflow.add"(%arg0, %arg0)
// CHECK-NEXT: %[[B:.+]] = "oneflow.add"(%[[A]], %arg0)
// CHECK-NEXT: %[[COLUMN:.+]] = "oneflow.reshape"(%arg1) {shape = ["n", 1]}
// CHECK-NEXT: %[[C:.+]] = "oneflow.add"(%[[B]], %[[COLUMN]])
// CHECK-NEXT: %[[TENTH:.+]] = "oneflow.constant"{{.*}}floating_value = 1.000000e-01 : f64{{.*}} -> tensor<f32>
// CHECK-NEXT: "oneflow.add"(%[[C]], %[[TENTH]])
!t = tensor<?x3xf32, ["n"]>
!v = tensor<?xf32, ["n"]>
func.func @four_adds(%x: !t, %bias: !v) -> !t {
  %0 = "oneflow.add_n"(%x, %x) : (!t, !t) -> !t
  %1 = "oneflow.broadcast_add"(%0, %x) : (!t, !t) -> !t
  %2 = "oneflow.bias_add"(%1, %bias) {axis = 0} : (!t, !v) -> !t
  %3 = "oneflow.scalar_add"(%2) {has_float_operand = true, float_operand = 0.1} : (!t) -> !t
  return %3 : !t
}

// -----

// CHECK-LABEL: @an_integer_keeps_all_its_digits(
// CHECK-NEXT: integer_value = 9007199254740993 : i64, is_floating_value = false
// CHECK-NEXT: "oneflow.mul"
func.func @an_integer_keeps_all_its_digits(%x: tensor<2xi64>) -> tensor<2xi64> {
  %0 = "oneflow.scalar_mul"(%x) {has_int_operand = true, int_operand = 9007199254740993} : (tensor<2xi64>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// -----

// CHECK-LABEL: @a_float16_sum_is_rounded_once(
// CHECK-COUNT-3: "oneflow.cast"{{.*}} -> tensor<2xf32>
// CHECK-COUNT-2: "oneflow.add"{{.*}} -> tensor<2xf32>
// CHECK-NEXT: "oneflow.cast"{{.*}} -> tensor<2xf16>
!t = tensor<2xf16>
func.func @a_float16_sum_is_rounded_once(%x: !t, %y: !t, %z: !t) -> !t {
  %0 = "oneflow.add_n"(%x, %y, %z) : (!t, !t, !t) -> !t
  return %0 : !t
}

// -----

// CHECK-LABEL: @only_add_n_saturates(
// CHECK-NEXT: "oneflow.saturating_add"
// CHECK-NEXT: "oneflow.add"
!t = tensor<2xi8>
func.func @only_add_n_saturates(%x: !t) -> !t {
  %0 = "oneflow.add_n"(%x, %x) : (!t, !t) -> !t
  %1 = "oneflow.broadcast_add"(%0, %x) : (!t, !t) -> !t
  return %1 : !t
}

// -----

// CHECK-LABEL: @layers_and_reductions(
// CHECK-NEXT: "oneflow.conv"
// CHECK-NEXT: "oneflow.matmul"{{.*}}transpose_b = true
// CHECK-NEXT: "oneflow.reduce"{{.*}}kind = "min"
// CHECK-NEXT: "oneflow.reduce"{{.*}}kind = "sum"
// CHECK-NEXT: "oneflow.reshape_like"
!t = tensor<1x2x2xf32>
func.func @layers_and_reductions(%x: !t, %w: tensor<2x2x1xf32>, %like: tensor<1x1xf32>) -> tensor<1x1xf32> {
  %0 = "oneflow.conv1d"(%x, %w) {kernel_size = [1], strides = [1], dilation_rate = [1], padding_before = [0]} : (!t, tensor<2x2x1xf32>) -> !t
  %1 = "oneflow.batch_matmul"(%0, %x) {transpose_b = true} : (!t, !t) -> !t
  %2 = "oneflow.reduce_min"(%1) {axis = [2]} : (!t) -> tensor<1x2xf32>
  %3 = "oneflow.reduce_sum_like"(%2, %like) {axis = [1]} : (tensor<1x2xf32>, tensor<1x1xf32>) -> tensor<1x1xf32>
  return %3 : tensor<1x1xf32>
}

// RUN: %opt --fuse-softmax | %reparse | FileCheck %s

!t = tensor<4x4xf32>
!half = tensor<4x4xf16>

// CHECK-LABEL: @steps_keep_their_order(
// CHECK-NEXT: %[[SCALE:.*]] = "oneflow.constant"{{.*}}floating_value = 5.000000e-01
// CHECK-NEXT: %[[FILL:.*]] = "oneflow.constant"{{.*}}floating_value = -9.0
// CHECK-NEXT: "oneflow.masked_softmax"(%arg0, %arg1, %[[FILL]], %[[SCALE]], %arg2) {steps = ["fill", "multiply", "add"]}
// CHECK-NEXT: return
func.func @steps_keep_their_order(%x: !t, %mask: tensor<4xi1>, %bias: !t) -> !t {
  %0 = "oneflow.expand"(%mask) {expand_shape = [4, 4]} : (tensor<4xi1>) -> tensor<4x4xi1>
  %1 = "oneflow.masked_fill"(%x, %0) {has_int_operand = true, int_operand = -9} : (!t, tensor<4x4xi1>) -> !t
  %2 = "oneflow.scalar_mul"(%1) {has_float_operand = true, float_operand = 0.5} : (!t) -> !t
  %3 = "oneflow.add_n"(%bias, %2) : (!t, !t) -> !t
  %4 = "oneflow.softmax"(%3) : (!t) -> !t
  return %4 : !t
}

// CHECK-LABEL: @stops_at_another_user(
// CHECK-NEXT: "oneflow.constant"
// CHECK-NEXT: %[[SCALED:.*]] = "oneflow.mul"
// CHECK-NEXT: "oneflow.masked_softmax"(%[[SCALED]], %arg1) {steps = ["add"]}
func.func @stops_at_another_user(%x: !t, %bias: tensor<4xf32>) -> (!t, !t) {
  %0 = "oneflow.scalar_mul"(%x) {has_float_operand = true, float_operand = 0.5} : (!t) -> !t
  %1 = "oneflow.broadcast_add"(%0, %bias) : (!t, tensor<4xf32>) -> !t
  %2 = "oneflow.softmax"(%1) : (!t) -> !t
  return %2, %0 : !t, !t
}

// CHECK-LABEL: @scores_have_another_user(
// CHECK-NOT: masked_softmax
// CHECK: "oneflow.softmax"
func.func @scores_have_another_user(%x: !t, %bias: !t) -> (!t, !t) {
  %0 = "oneflow.add_n"(%x, %bias) : (!t, !t) -> !t
  %1 = "oneflow.softmax"(%0) : (!t) -> !t
  return %1, %0 : !t, !t
}

// CHECK-LABEL: @over_another_axis(
// CHECK-NOT: masked_softmax
// CHECK: "oneflow.softmax"
func.func @over_another_axis(%x: !t, %bias: !t) -> !t {
  %0 = "oneflow.add_n"(%x, %bias) : (!t, !t) -> !t
  %1 = "oneflow.transpose"(%0) {perm = [1, 0]} : (!t) -> !t
  %2 = "oneflow.softmax"(%1) : (!t) -> !t
  return %2 : !t
}

// CHECK-LABEL: @float16(
// CHECK-NOT: masked_softmax
// CHECK: "oneflow.softmax"
func.func @float16(%x: !half, %bias: !half) -> !half {
  %0 = "oneflow.add_n"(%x, %bias) : (!half, !half) -> !half
  %1 = "oneflow.softmax"(%0) : (!half) -> !half
  return %1 : !half
}

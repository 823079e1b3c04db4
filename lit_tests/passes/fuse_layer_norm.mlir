// RUN: %opt --fuse-layer-norm | %reparse | FileCheck %s

!t = tensor<4x4xf32>
!stat = tensor<4x1xf32>
!row = tensor<4xf32>

// CHECK-LABEL: @whole(
// CHECK-NEXT: "oneflow.layer_normalization"(%arg0, %arg1, %arg2) {axis = 1 : i64, epsilon = 5.000000e-01
// CHECK-NEXT: return
func.func @whole(%x: !t, %gamma: !row, %beta: !row) -> !t {
  %sum = "oneflow.reduce_sum"(%x) {axis = [1], keepdims = true} : (!t) -> !stat
  %mean = "oneflow.scalar_mul"(%sum) {has_float_operand = true, float_operand = 0.25} : (!stat) -> !stat
  %var = "oneflow.var"(%x) {dim = [1], keepdim = true, unbiased = false} : (!t) -> !stat
  %padded = "oneflow.scalar_add"(%var) {has_float_operand = true, float_operand = 0.5} : (!stat) -> !stat
  %inverse = "oneflow.rsqrt"(%padded) : (!stat) -> !stat
  %deviation = "oneflow.broadcast_sub"(%x, %mean) : (!t, !stat) -> !t
  %normal = "oneflow.broadcast_mul"(%deviation, %inverse) : (!t, !stat) -> !t
  %scaled = "oneflow.broadcast_mul"(%normal, %gamma) : (!t, !row) -> !t
  %y = "oneflow.broadcast_add"(%scaled, %beta) : (!t, !row) -> !t
  return %y : !t
}

// CHECK-LABEL: @stops_at_another_user(
// CHECK-NEXT: %[[NORMAL:.*]] = "oneflow.layer_normalization"(%arg0) {
// CHECK-NEXT: "oneflow.mul"(%[[NORMAL]], %arg1)
func.func @stops_at_another_user(%x: !t, %gamma: !row, %beta: !row) -> (!t, !t) {
  %sum = "oneflow.reduce_sum"(%x) {axis = [1], keepdims = true} : (!t) -> !stat
  %mean = "oneflow.scalar_mul"(%sum) {has_float_operand = true, float_operand = 0.25} : (!stat) -> !stat
  %var = "oneflow.var"(%x) {dim = [1], keepdim = true, unbiased = false} : (!t) -> !stat
  %padded = "oneflow.scalar_add"(%var) {has_float_operand = true, float_operand = 0.5} : (!stat) -> !stat
  %inverse = "oneflow.rsqrt"(%padded) : (!stat) -> !stat
  %deviation = "oneflow.broadcast_sub"(%x, %mean) : (!t, !stat) -> !t
  %normal = "oneflow.broadcast_mul"(%deviation, %inverse) : (!t, !stat) -> !t
  %scaled = "oneflow.broadcast_mul"(%normal, %gamma) : (!t, !row) -> !t
  %y = "oneflow.broadcast_add"(%scaled, %beta) : (!t, !row) -> !t
  return %y, %normal : !t, !t
}

// CHECK-LABEL: @deviation_has_another_user(
// CHECK-NOT: layer_normalization
// CHECK: return
func.func @deviation_has_another_user(%x: !t, %gamma: !row, %beta: !row) -> (!t, !t) {
  %sum = "oneflow.reduce_sum"(%x) {axis = [1], keepdims = true} : (!t) -> !stat
  %mean = "oneflow.scalar_mul"(%sum) {has_float_operand = true, float_operand = 0.25} : (!stat) -> !stat
  %var = "oneflow.var"(%x) {dim = [1], keepdim = true, unbiased = false} : (!t) -> !stat
  %padded = "oneflow.scalar_add"(%var) {has_float_operand = true, float_operand = 0.5} : (!stat) -> !stat
  %inverse = "oneflow.rsqrt"(%padded) : (!stat) -> !stat
  %deviation = "oneflow.broadcast_sub"(%x, %mean) : (!t, !stat) -> !t
  %normal = "oneflow.broadcast_mul"(%deviation, %inverse) : (!t, !stat) -> !t
  %scaled = "oneflow.broadcast_mul"(%normal, %gamma) : (!t, !row) -> !t
  %y = "oneflow.broadcast_add"(%scaled, %beta) : (!t, !row) -> !t
  return %y, %deviation : !t, !t
}

// CHECK-LABEL: @axes_differ(
// CHECK-NOT: layer_normalization
// CHECK: return
func.func @axes_differ(%x: !t, %gamma: !row, %beta: !row) -> !t {
  %sum = "oneflow.reduce_sum"(%x) {axis = [1], keepdims = true} : (!t) -> !stat
  %mean = "oneflow.scalar_mul"(%sum) {has_float_operand = true, float_operand = 0.25} : (!stat) -> !stat
  %var = "oneflow.var"(%x) {dim = [0], keepdim = true, unbiased = false} : (!t) -> tensor<1x4xf32>
  %padded = "oneflow.scalar_add"(%var) {has_float_operand = true, float_operand = 0.5} : (tensor<1x4xf32>) -> tensor<1x4xf32>
  %inverse = "oneflow.rsqrt"(%padded) : (tensor<1x4xf32>) -> tensor<1x4xf32>
  %deviation = "oneflow.broadcast_sub"(%x, %mean) : (!t, !stat) -> !t
  %normal = "oneflow.broadcast_mul"(%deviation, %inverse) : (!t, tensor<1x4xf32>) -> !t
  %scaled = "oneflow.broadcast_mul"(%normal, %gamma) : (!t, !row) -> !t
  %y = "oneflow.broadcast_add"(%scaled, %beta) : (!t, !row) -> !t
  return %y : !t
}

// In float16 this epsilon is 0, so it must not be read as it is written.
// CHECK-LABEL: @float16_epsilon(
// CHECK-NOT: epsilon = 1.000000e-08
// CHECK: return
func.func @float16_epsilon(%x: !t) -> !t {
  %sum = "oneflow.reduce_sum"(%x) {axis = [1], keepdims = true} : (!t) -> !stat
  %mean = "oneflow.scalar_mul"(%sum) {has_float_operand = true, float_operand = 0.25} : (!stat) -> !stat
  %var = "oneflow.var"(%x) {dim = [1], keepdim = true, unbiased = false} : (!t) -> !stat
  %epsilon = "oneflow.constant"() {shape = [], dtype = f16, is_floating_value = true, floating_value = 1.0e-8} : () -> tensor<f16>
  %padded = "oneflow.broadcast_add"(%var, %epsilon) : (!stat, tensor<f16>) -> !stat
  %inverse = "oneflow.rsqrt"(%padded) : (!stat) -> !stat
  %deviation = "oneflow.broadcast_sub"(%x, %mean) : (!t, !stat) -> !t
  %y = "oneflow.broadcast_mul"(%deviation, %inverse) : (!t, !stat) -> !t
  return %y : !t
}

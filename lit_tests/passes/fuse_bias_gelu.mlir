// RUN: %opt --fuse-bias-gelu | %reparse | FileCheck %s

!t = tensor<4x4xf32>
!row = tensor<4xf32>

// CHECK-LABEL: @fuses(
// CHECK-NEXT: "oneflow.bias_gelu"(%arg0, %arg1) {approximation = "sigmoid"}
// CHECK-NEXT: return
func.func @fuses(%x: !t, %bias: !row) -> !t {
  %0 = "oneflow.bias_add"(%x, %bias) {axis = 1} : (!t, !row) -> !t
  %1 = "oneflow.quick_gelu"(%0) : (!t) -> !t
  return %1 : !t
}

// CHECK-LABEL: @another_axis(
// CHECK-NOT: bias_gelu
// CHECK: "oneflow.gelu"
func.func @another_axis(%x: !t, %bias: !row) -> !t {
  %0 = "oneflow.bias_add"(%x, %bias) {axis = 0} : (!t, !row) -> !t
  %1 = "oneflow.gelu"(%0) : (!t) -> !t
  return %1 : !t
}

// CHECK-LABEL: @another_user(
// CHECK-NOT: bias_gelu
// CHECK: "oneflow.gelu"
func.func @another_user(%x: !t, %bias: !row) -> (!t, !t) {
  %0 = "oneflow.broadcast_add"(%bias, %x) : (!row, !t) -> !t
  %1 = "oneflow.gelu"(%0) : (!t) -> !t
  return %1, %0 : !t, !t
}

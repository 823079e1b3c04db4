// What a lowering adds where a dynamic size may be 0.
// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// The sizes are checked before any element is read.
// CHECK-LABEL: @gather(
// CHECK-NOT: linalg.generic
// CHECK: cf.assert {{.*}}the program needs n > 0
// CHECK: tensor.extract
func.func @gather(%x: tensor<?xf32, ["n"]>, %i: tensor<?xi64, ["m"]>) -> tensor<?xf32, ["m"]> {
  %0 = "oneflow.gather"(%x, %i) {axis = 0} : (tensor<?xf32, ["n"]>, tensor<?xi64, ["m"]>) -> tensor<?xf32, ["m"]>
  return %0 : tensor<?xf32, ["m"]>
}

// CHECK-LABEL: @as_many_indices_as_elements(
// CHECK-NOT: n > 0
// CHECK: return
func.func @as_many_indices_as_elements(%x: tensor<?xf32, ["n"]>, %i: tensor<?xi64, ["n"]>) -> tensor<?xf32, ["n"]> {
  %0 = "oneflow.gather"(%x, %i) {axis = 0} : (tensor<?xf32, ["n"]>, tensor<?xi64, ["n"]>) -> tensor<?xf32, ["n"]>
  return %0 : tensor<?xf32, ["n"]>
}

// CHECK-LABEL: @roll(
// CHECK: %[[DIVISOR:.+]] = arith.maxsi
// CHECK: arith.remsi %{{.+}}, %[[DIVISOR]]
func.func @roll(%x: tensor<?xf32, ["n"]>) -> tensor<?xf32, ["n"]> {
  %0 = "oneflow.roll"(%x) {shifts = ["n//2"], dims = [0]} : (tensor<?xf32, ["n"]>) -> tensor<?xf32, ["n"]>
  return %0 : tensor<?xf32, ["n"]>
}

// A slice of the first of two joined tensors must wait until that one has been copied in.
// RUN: oneflow-opt --lower-to-linalg %s -o %t.mlir
// RUN: %compile_for_avx2 %t.mlir --compile-to=stream | FileCheck %s

!rows = tensor<?x4xf32, ["n"]>
!longer = tensor<?x4xf32, ["n+1"]>

// CHECK-LABEL: @slice_of_a_join
// CHECK-NOT: stream.cmd.concurrent
// CHECK: util.return
func.func @slice_of_a_join(%x: !rows) -> !rows {
  %row = "oneflow.slice"(%x) {start = [0, 0], stop = [1, 4], step = [1, 1]} : (!rows) -> tensor<1x4xf32>
  %0 = "oneflow.concat"(%x, %row) {axis = 0} : (!rows, tensor<1x4xf32>) -> !longer
  %1 = "oneflow.slice"(%0) {start = [0, 0], stop = ["n", 4], step = [1, 1]} : (!longer) -> !rows
  return %1 : !rows
}

// Each step of a scan writes its row in place. A copy of all the rows would make it quadratic.
// RUN: oneflow-opt --canonicalize --lower-to-linalg %s -o %t.mlir
// RUN: %compile_for_avx2 %t.mlir --compile-to=stream | FileCheck %s

// CHECK-LABEL: util.func public @squares
// CHECK-NOT: util.global.load
// CHECK-NOT: stream.cmd.copy {{.*}}], %c256000 :
// CHECK: util.return
func.func @squares(%x: tensor<1000x64xf32>) -> tensor<1000x64xf32> {
  %0 = "oneflow.scan"(%x) ({
  ^bb0(%row: tensor<64xf32>):
    %square = "oneflow.square"(%row) : (tensor<64xf32>) -> tensor<64xf32>
    "oneflow.yield"(%square) : (tensor<64xf32>) -> ()
  }) {carried = 0, scanned = 1} : (tensor<1000x64xf32>) -> tensor<1000x64xf32>
  return %0 : tensor<1000x64xf32>
}

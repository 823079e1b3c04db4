// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// One sum for each sample serves both checks, and the input goes on as it is.
// CHECK-LABEL: @check_range(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<2x4xf32>
// CHECK: iterator_types = ["parallel", "reduction"]
// CHECK: cf.assert {{.*}}a NaN or an infinity
// CHECK: cf.assert {{.*}}far outside the range
// CHECK-NEXT: return %[[X]]
func.func @check_range(%x: tensor<2x4xf32>, %m: tensor<4xf32>) -> tensor<2x4xf32> {
  %0 = "oneflow.check_range"(%x, %m) {low = -192.0, high = 191.0, share = 0.1, check_finite = true} : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

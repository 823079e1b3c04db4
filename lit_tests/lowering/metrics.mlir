// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @ctc_greedy_decoder(
// CHECK: cf.assert {{.*}}a length is out of range
// CHECK: %[[BLANK:.+]] = arith.constant 2 : i64
// CHECK: arith.cmpi ne, %{{.+}}, %[[BLANK]]
// CHECK: arith.negf
// CHECK: scf.for
func.func @ctc_greedy_decoder(%a: tensor<4x2x3xf32>, %b: tensor<2xi64>) -> (tensor<2x4xi64>, tensor<2x1xf32>) {
  %0, %1 = "oneflow.ctc_greedy_decoder"(%a, %b) {merge_repeated = true} : (tensor<4x2x3xf32>, tensor<2xi64>) -> (tensor<2x4xi64>, tensor<2x1xf32>)
  return %0, %1 : tensor<2x4xi64>, tensor<2x1xf32>
}

// CHECK-LABEL: @roc_auc_score(
// CHECK: math.absf
// CHECK: arith.sitofp %{{.+}} : i64 to f64
// CHECK: arith.divf
// CHECK: arith.truncf %{{.+}} : f64 to f32
func.func @roc_auc_score(%a: tensor<2xi32>, %b: tensor<2xf32>) -> tensor<1xf32> {
  %0 = "oneflow.roc_auc_score"(%a, %b) : (tensor<2xi32>, tensor<2xf32>) -> tensor<1xf32>
  return %0 : tensor<1xf32>
}

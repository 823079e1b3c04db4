// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @nll(
// CHECK: arith.minsi
// CHECK: arith.maxsi
// CHECK: tensor.extract %arg0
// CHECK: %[[IGNORED:.+]] = arith.constant -7 : i64
// CHECK: arith.cmpi ne, %{{.+}}, %[[IGNORED]]
// CHECK: tensor.extract %arg2
// CHECK: %[[WEIGHTED:.+]] = arith.mulf
// CHECK: arith.negf %[[WEIGHTED]]
func.func @nll(%a: tensor<2x3xf32>, %b: tensor<2xi64>, %c: tensor<3xf32>) -> (tensor<2xf32>, tensor<2xf32>) {
  %0, %1 = "oneflow.nll"(%a, %b, %c) {ignore_index = -7} : (tensor<2x3xf32>, tensor<2xi64>, tensor<3xf32>) -> (tensor<2xf32>, tensor<2xf32>)
  return %0, %1 : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @binary_cross_entropy(
// CHECK: cf.assert {{.*}}binary_cross_entropy is outside
// CHECK: %[[FLOOR:.+]] = arith.constant -1.000000e+02
// CHECK: arith.maximumf %{{.+}}, %[[FLOOR]]
// CHECK: %[[OTHER_FLOOR:.+]] = arith.constant -1.000000e+02
// CHECK: arith.maximumf %{{.+}}, %[[OTHER_FLOOR]]
func.func @binary_cross_entropy(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "oneflow.binary_cross_entropy"(%a, %b) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @binary_cross_entropy_with_logits(
// CHECK: linalg.generic {{.*}}ins(%arg0, %arg1, %arg3 :
// CHECK: math.exp
// CHECK: math.log
// CHECK: linalg.generic {{.*}}ins(%{{.+}}, %arg2 :
// CHECK: arith.mulf
func.func @binary_cross_entropy_with_logits(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>, %c: tensor<2x3xf32>, %d: tensor<3xf32>) -> tensor<2x3xf32> {
  %0 = "oneflow.binary_cross_entropy_with_logits"(%a, %b, %c, %d) : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @binary_cross_entropy_with_logits_reduce_mean(
// CHECK: math.log
// CHECK: "reduction", "reduction"
// CHECK: %[[COUNT:.+]] = arith.constant 6.0
// CHECK: arith.divf %{{.+}}, %[[COUNT]]
func.func @binary_cross_entropy_with_logits_reduce_mean(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> tensor<f32> {
  %0 = "oneflow.binary_cross_entropy_with_logits_reduce_mean"(%a, %b) : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @sparse_cross_entropy(
// CHECK: tensor.extract %arg0
// CHECK: cf.assert {{.*}}out of range for the size 3
// CHECK: %[[FLOOR:.+]] = arith.constant 9.99999968E-21
// CHECK: arith.maximumf %{{.+}}, %[[FLOOR]]
// CHECK: math.log
// CHECK: arith.negf
func.func @sparse_cross_entropy(%a: tensor<2x3xf32>, %b: tensor<2xi64>) -> tensor<2xf32> {
  %0 = "oneflow.sparse_cross_entropy"(%a, %b) {depth = 3} : (tensor<2x3xf32>, tensor<2xi64>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @sparse_cross_entropy_ms(
// CHECK: tensor.extract %arg0
// CHECK: cf.assert {{.*}}out of range for the size 3
// CHECK: %[[FLOOR:.+]] = arith.constant 9.99999968E-21
// CHECK: arith.maximumf %{{.+}}, %[[FLOOR]]
// CHECK: math.log
// CHECK: arith.negf
func.func @sparse_cross_entropy_ms(%a: tensor<2x3xf32>, %b: tensor<2xi64>) -> tensor<2xf32> {
  %0 = "oneflow.sparse_cross_entropy_ms"(%a, %b) {depth = 3} : (tensor<2x3xf32>, tensor<2xi64>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @sparse_softmax_cross_entropy(
// CHECK: math.exp
// CHECK: math.log
// CHECK: tensor.extract
// CHECK: cf.assert {{.*}}out of range for the size 3
// CHECK: arith.negf
func.func @sparse_softmax_cross_entropy(%a: tensor<2x3xf32>, %b: tensor<2xi64>) -> (tensor<2x3xf32>, tensor<2xf32>) {
  %0, %1 = "oneflow.sparse_softmax_cross_entropy"(%a, %b) {depth = 3} : (tensor<2x3xf32>, tensor<2xi64>) -> (tensor<2x3xf32>, tensor<2xf32>)
  return %0, %1 : tensor<2x3xf32>, tensor<2xf32>
}

// CHECK-LABEL: @softmax_cross_entropy(
// CHECK: math.exp
// CHECK: arith.constant 9.99999968E-21
// CHECK: math.log
// CHECK: "parallel", "reduction"
func.func @softmax_cross_entropy(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2xf32>) {
  %0, %1 = "oneflow.softmax_cross_entropy"(%a, %b) : (tensor<2x3xf32>, tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2xf32>)
  return %0, %1 : tensor<2x3xf32>, tensor<2xf32>
}

// CHECK-LABEL: @kl_div_loss(
// CHECK: (%[[X:.+]]: f32, %[[TARGET:.+]]: f32, %{{.+}}: f32):
// CHECK: math.exp
// CHECK: %[[GAP:.+]] = arith.subf %[[TARGET]], %[[X]]
// CHECK: arith.mulf %{{.+}}, %[[GAP]]
func.func @kl_div_loss(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "oneflow.kl_div_loss"(%a, %b) {log_target = true} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @smooth_l1_loss(
// CHECK: %[[BETA:.+]] = arith.constant 2.500000e-01
// CHECK: %[[IS_NEAR:.+]] = arith.cmpf olt, %[[DISTANCE:.+]], %[[BETA]]
// CHECK: %[[HALF_BETA:.+]] = arith.constant 1.250000e-01
// CHECK: %[[LINEAR:.+]] = arith.subf %[[DISTANCE]], %[[HALF_BETA]]
// CHECK: arith.select %[[IS_NEAR]], %{{.+}}, %[[LINEAR]]
func.func @smooth_l1_loss(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "oneflow.smooth_l1_loss"(%a, %b) {beta = 0.25} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @combined_margin_loss(
// CHECK: tensor.extract %arg0
// CHECK: %[[M1:.+]] = arith.constant 1.375
// CHECK: %[[SCALED:.+]] = arith.mulf %{{.+}}, %[[M1]]
// CHECK: %[[M2:.+]] = arith.constant 4.375
// CHECK: arith.addf %[[SCALED]], %[[M2]]
// CHECK: %[[M3:.+]] = arith.constant 1.875
// CHECK: arith.subf %{{.+}}, %[[M3]]
// CHECK: linalg.index 1
// CHECK: arith.select
func.func @combined_margin_loss(%a: tensor<2x3xf32>, %b: tensor<2xi64>) -> (tensor<2x3xf32>, tensor<2xf32>) {
  %0, %1 = "oneflow.combined_margin_loss"(%a, %b) {m1 = 1.375, m2 = 0.4375, m3 = 0.1875} : (tensor<2x3xf32>, tensor<2xi64>) -> (tensor<2x3xf32>, tensor<2xf32>)
  return %0, %1 : tensor<2x3xf32>, tensor<2xf32>
}

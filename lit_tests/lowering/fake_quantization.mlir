// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @quantization(
// CHECK: arith.divf
// CHECK: math.roundeven
// CHECK: arith.constant 1.270000e+02
// CHECK: arith.minimumf
// CHECK: arith.constant -1.280000e+02
// CHECK: arith.maximumf
// CHECK-NOT: arith.mulf
func.func @quantization(%a: tensor<4xf32>, %b: tensor<1xf32>, %c: tensor<1xf32>) -> tensor<4xf32> {
  %0 = "oneflow.quantization"(%a, %b, %c) : (tensor<4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @fake_quantization(
// CHECK: arith.trunci {{.*}} : i32 to i8
// CHECK: linalg.generic {{.*}}(d0, d1){{.*}}(d0){{.*}}(d0){{.*}}(d0, d1)
// CHECK: math.roundeven
// CHECK: arith.constant 1.500000e+01
// CHECK: arith.subf
// CHECK: arith.mulf
func.func @fake_quantization(%a: tensor<2x4xf32>, %b: tensor<2xf32>, %c: tensor<2xf32>) -> tensor<2x4xf32> {
  %0 = "oneflow.fake_quantization"(%a, %b, %c) {quantization_bit = 4, quantization_scheme = "affine"} : (tensor<2x4xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @min_max_observer(
// CHECK: math.absf
// CHECK: "reduction"
// CHECK: arith.maximumf
// CHECK: arith.constant 1.270000e+02
// CHECK: arith.divf
func.func @min_max_observer(%a: tensor<4xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %0, %1 = "oneflow.min_max_observer"(%a) : (tensor<4xf32>) -> (tensor<1xf32>, tensor<1xf32>)
  return %0, %1 : tensor<1xf32>, tensor<1xf32>
}

// CHECK-LABEL: @moving_average_min_max_observer(
// CHECK-NOT: "reduction"
// CHECK: math.log2
// CHECK: math.floor
// CHECK: arith.constant 6.000000e+00
// CHECK: arith.subf
func.func @moving_average_min_max_observer(%a: tensor<4xf32>, %b: tensor<1xi64>, %c: tensor<1xf32>, %d: tensor<1xf32>) -> (tensor<1xf32>, tensor<1xf32>) {
  %0, %1 = "oneflow.moving_average_min_max_observer"(%a, %b, %c, %d) {quantization_formula = "cambricon"} : (tensor<4xf32>, tensor<1xi64>, tensor<1xf32>, tensor<1xf32>) -> (tensor<1xf32>, tensor<1xf32>)
  return %0, %1 : tensor<1xf32>, tensor<1xf32>
}

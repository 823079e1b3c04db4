// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @tensors(
// CHECK: arith.addf
// CHECK: arith.subf
// CHECK: arith.mulf
// CHECK: arith.divf
func.func @tensors(%a: tensor<2x4xf32>, %b: tensor<4xf32>) -> tensor<2x4xf32> {
  %0 = "oneflow.add"(%a, %b) : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  %1 = "oneflow.sub"(%0, %b) : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  %2 = "oneflow.mul"(%1, %b) : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  %3 = "oneflow.div"(%2, %b) : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %3 : tensor<2x4xf32>
}

// -----

// A number stands in the body, rounded to the dtype: 0.1 is 0.0999755859 in float16.
// CHECK-LABEL: @number(
// CHECK-NOT: linalg.fill
// CHECK: linalg.generic {{.*}} ins(%arg0 : tensor<4xf16>)
// CHECK: %[[TENTH:.+]] = arith.constant 0.0999755859 : f32
// CHECK: arith.mulf %{{.+}}, %[[TENTH]]
func.func @number(%a: tensor<4xf16>) -> tensor<4xf16> {
  %0 = "oneflow.constant"() {shape = [], dtype = f16, is_floating_value = true, floating_value = 0.1} : () -> tensor<f16>
  %1 = "oneflow.mul"(%a, %0) : (tensor<4xf16>, tensor<f16>) -> tensor<4xf16>
  return %1 : tensor<4xf16>
}

// -----

// CHECK-LABEL: @saturating_add(
// CHECK: arith.addf
// CHECK: arith.maximumf
// CHECK: arith.minimumf
func.func @saturating_add(%a: tensor<4xi8>, %b: tensor<4xi8>) -> tensor<4xi8> {
  %0 = "oneflow.saturating_add"(%a, %b) : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  return %0 : tensor<4xi8>
}

// -----

// CHECK-LABEL: @reduce(
// CHECK: iterator_types = ["parallel", "reduction"]
// CHECK: arith.maximumf
func.func @reduce(%a: tensor<2x3xf32>) -> tensor<2xf32> {
  %0 = "oneflow.reduce"(%a) {kind = "max", axis = [1]} : (tensor<2x3xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

// CHECK-LABEL: @conv(
// CHECK: iterator_types = ["parallel", "parallel", "parallel", "reduction", "reduction"]
// CHECK: arith.mulf
func.func @conv(%a: tensor<1x2x5xf32>, %b: tensor<3x2x2xf32>) -> tensor<1x3x4xf32> {
  %0 = "oneflow.conv"(%a, %b) {kernel_size = [2], strides = [1], dilation_rate = [1], padding_before = [0]} : (tensor<1x2x5xf32>, tensor<3x2x2xf32>) -> tensor<1x3x4xf32>
  return %0 : tensor<1x3x4xf32>
}

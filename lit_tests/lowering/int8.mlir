// RUN: %opt --lower-to-linalg --verify-diagnostics | %reparse | FileCheck %s

// The check for NaN does not stand between the producer and the rounding.
// CHECK-LABEL: @quantize(
// CHECK: math.absf
// CHECK-NOT: util.optimization_barrier
// CHECK: math.roundeven
// CHECK: arith.fptosi
// CHECK: arith.trunci {{.*}} to i8
// CHECK: cf.assert {{.*}}a NaN or an infinity
// CHECK-NEXT: return
func.func @quantize(%x: tensor<2x4xf32>, %m: tensor<4xf32>) -> tensor<2x4xi8> {
  %y = "oneflow.abs"(%x) : (tensor<2x4xf32>) -> tensor<2x4xf32>
  %0 = "oneflow.quantize"(%y, %m) {zero_point = -128, check_finite = true} : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xi8>
  return %0 : tensor<2x4xi8>
}

// -----

// CHECK-LABEL: @matmul(
// CHECK: ins({{.*}} : tensor<2x4xi8>, tensor<3x4xi8>) outs({{.*}} : tensor<2x3xi32>)
// CHECK: %[[A:.+]] = arith.extsi {{.*}} : i8 to i32
// CHECK-NEXT: %[[B:.+]] = arith.extsi {{.*}} : i8 to i32
// CHECK-NEXT: arith.muli %[[A]], %[[B]] : i32
func.func @matmul(%a: tensor<2x4xi8>, %b: tensor<3x4xi8>) -> tensor<2x3xi32> {
  %0 = "oneflow.integer_matmul"(%a, %b) {transpose_b = true} : (tensor<2x4xi8>, tensor<3x4xi8>) -> tensor<2x3xi32>
  return %0 : tensor<2x3xi32>
}

// -----

// CHECK-LABEL: @depthwise(
// CHECK: ins({{.*}} : tensor<1x4x5xi8>, tensor<4x3xi8>) outs({{.*}} : tensor<1x4x3xi32>)
func.func @depthwise(%x: tensor<1x4x5xi8>, %w: tensor<4x1x3xi8>) -> tensor<1x4x3xi32> {
  %0 = "oneflow.integer_conv"(%x, %w) {kernel_size = [3], strides = [1], dilation_rate = [1], padding_before = [0], groups = 4} : (tensor<1x4x5xi8>, tensor<4x1x3xi8>) -> tensor<1x4x3xi32>
  return %0 : tensor<1x4x3xi32>
}

// -----

// CHECK-LABEL: @dynamic_sum(
// CHECK: cf.assert {{.*}}131071: a longer sum in int8 could overflow
func.func @dynamic_sum(%a: tensor<2x?xi8, ["k"]>) -> tensor<2x2xi32> {
  %0 = "oneflow.integer_matmul"(%a, %a) {transpose_b = true} : (tensor<2x?xi8, ["k"]>, tensor<2x?xi8, ["k"]>) -> tensor<2x2xi32>
  return %0 : tensor<2x2xi32>
}

// -----

func.func @long_sum(%a: tensor<2x131072xi8>) -> tensor<2x2xi32> {
  // expected-error @below {{could overflow int32: it sums 131072 products}}
  %0 = "oneflow.integer_matmul"(%a, %a) {transpose_b = true} : (tensor<2x131072xi8>, tensor<2x131072xi8>) -> tensor<2x2xi32>
  return %0 : tensor<2x2xi32>
}

// -----

func.func @floats(%a: tensor<2x2xf32>) -> tensor<2x2xi32> {
  // expected-error @below {{needs int8 operands}}
  %0 = "oneflow.integer_matmul"(%a, %a) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xi32>
  return %0 : tensor<2x2xi32>
}

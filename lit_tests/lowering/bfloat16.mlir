// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// It works on the bits, since not every device has the type.
// CHECK-LABEL: @round_to_bfloat16(
// CHECK: arith.bitcast %{{.+}} : f32 to i32
// CHECK: arith.constant 32767 : i32
// CHECK: arith.constant -65536 : i32
// CHECK: arith.bitcast %{{.+}} : i32 to f32
// CHECK: arith.select
func.func @round_to_bfloat16(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.round_to_bfloat16"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

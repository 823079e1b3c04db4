// RUN: oneflow-opt --lower-to-linalg %s -o %t.mlir
// RUN: iree-compile %t.mlir --compile-to=input | FileCheck %s
// CHECK: math.floor
func.func @floor(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.floor"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

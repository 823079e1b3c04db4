// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

func.func @leaky_relu(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.leaky_relu"(%x) {alpha = 0.25} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

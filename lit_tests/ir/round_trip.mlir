// RUN: oneflow-opt %s --print-locations --print-weights -o %t.first
// RUN: oneflow-opt --print-locations --print-weights < %t.first > %t.second
// RUN: diff %t.first %t.second
// RUN: FileCheck %s < %t.second
// RUN: oneflow-opt %s --print-locations --lower-to-linalg | FileCheck %s --check-prefix=LINALG

// CHECK: op_name = "a \22quoted\22 name", value = dense<[200, 1]> : tensor<2xui8>
// CHECK: "oneflow.leaky_relu"{{.*}}loc("encoder.0"("model.py":12:0))
// LINALG: linalg.generic
// LINALG: } -> tensor<2xf32> loc("encoder.0"("model.py":12:0))
func.func @f(%x: tensor<2xf32>) -> (tensor<2xf32>, tensor<2xui8>) {
  %w = "oneflow.variable"() {op_name = "a \"quoted\" name", value = dense<[200, 1]> : tensor<2xui8>} : () -> tensor<2xui8>
  %0 = "oneflow.leaky_relu"(%x) {alpha = 0.1} : (tensor<2xf32>) -> tensor<2xf32> loc("encoder.0"("model.py":12:0))
  return %0, %w : tensor<2xf32>, tensor<2xui8>
}

func.func @main(%x: tensor<2x3xf32>) -> tensor<2x2xf32> {
  %a = "oneflow.variable"() {op_name = "first.weight", value = dense<[[0.5, -1.0, 0.25], [1.5, 0.75, -0.5], [-0.3, 0.2, 0.9]]> : tensor<3x3xf32>} : () -> tensor<3x3xf32>
  %b = "oneflow.variable"() {op_name = "second.weight", value = dense<[[1.0, -0.5, 0.3], [0.4, 0.8, -1.2]]> : tensor<2x3xf32>} : () -> tensor<2x3xf32>
  %0 = "oneflow.matmul"(%x, %a) {transpose_b = true} : (tensor<2x3xf32>, tensor<3x3xf32>) -> tensor<2x3xf32>
  %1 = "oneflow.relu"(%0) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %2 = "oneflow.matmul"(%1, %b) {transpose_b = true} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x2xf32>
  return %2 : tensor<2x2xf32>
}

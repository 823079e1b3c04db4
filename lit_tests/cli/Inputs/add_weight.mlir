func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<[1.0, 2.0, 3.0]> : tensor<3xf32>} : () -> tensor<3xf32>
  %y = "oneflow.broadcast_add"(%x, %w) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

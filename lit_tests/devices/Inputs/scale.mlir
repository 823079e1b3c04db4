func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>} : () -> tensor<4xf32>
  %y = "oneflow.broadcast_mul"(%x, %w) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

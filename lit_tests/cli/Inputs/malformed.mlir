func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  return %undefined : tensor<3xf32>
}

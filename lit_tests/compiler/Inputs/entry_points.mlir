// Both functions read the parameter `scale`, and both update the state `total`.
!pair = tensor<2xf32>
func.func @add(%x: !pair) -> !pair {
  %scale = "oneflow.parameter"() {op_name = "scale", value = dense<[2.0, 3.0]> : !pair} : () -> !pair
  %total = "oneflow.state"() {op_name = "total", value = dense<[1.0, 1.0]> : !pair} : () -> !pair
  %scaled = "oneflow.broadcast_mul"(%x, %scale) : (!pair, !pair) -> !pair
  %new = "oneflow.broadcast_add"(%total, %scaled) : (!pair, !pair) -> !pair
  "oneflow.update_state"(%new) {op_name = "total"} : (!pair) -> ()
  return %new : !pair
}

// Gives one element of the total as it was, and sets the total to `scale`.
func.func @restart(%index: tensor<1xi64>) -> tensor<1xf32> {
  %scale = "oneflow.parameter"() {op_name = "scale"} : () -> !pair
  "oneflow.update_state"(%scale) {op_name = "total"} : (!pair) -> ()
  %total = "oneflow.state"() {op_name = "total"} : () -> !pair
  %picked = "oneflow.gather"(%total, %index) {axis = 0} : (!pair, tensor<1xi64>) -> tensor<1xf32>
  return %picked : tensor<1xf32>
}

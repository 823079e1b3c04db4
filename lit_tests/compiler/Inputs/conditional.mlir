// relu(x @ w) if the sum of x is positive, and otherwise -x.
func.func @main(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %sum = "oneflow.reduce_sum"(%x) {axis = [0, 1]} : (tensor<2x2xf32>) -> tensor<f32>
  %positive = "oneflow.scalar_logical_greater"(%sum) {has_float_operand = true, float_operand = 0.0} : (tensor<f32>) -> tensor<i1>
  %y = "oneflow.cond"(%positive, %x) ({
  ^if_true(%a: tensor<2x2xf32>):
    %w = "oneflow.variable"() {op_name = "w", value = dense<[[1.0, -2.0], [3.0, 4.0]]> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
    %product = "oneflow.matmul"(%a, %w) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
    %active = "oneflow.relu"(%product) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    "oneflow.yield"(%active) : (tensor<2x2xf32>) -> ()
  }, {
  ^if_false(%a: tensor<2x2xf32>):
    %negated = "oneflow.negative"(%a) : (tensor<2x2xf32>) -> tensor<2x2xf32>
    "oneflow.yield"(%negated) : (tensor<2x2xf32>) -> ()
  }) : (tensor<i1>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// RUN: %opt --lower-to-linalg --verify-diagnostics

func.func @vector_operand(%a: tensor<2x3xf32>, %b: tensor<3xf32>) -> tensor<2xf32> {
  // expected-error @below {{needs operands of rank 2 or more}}
  %0 = "oneflow.matmul"(%a, %b) : (tensor<2x3xf32>, tensor<3xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @two_vectors(%a: tensor<3xf32>, %b: tensor<3xf32>) -> tensor<f32> {
  // expected-error @below {{needs a matrix, not 3xf32}}
  %0 = "oneflow.matrix_vector_product"(%a, %b) : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}

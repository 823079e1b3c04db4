// RUN: %opt --lower-to-linalg --verify-diagnostics

func.func @no_heads(%a: tensor<3x5x8xf32>, %b: tensor<3x5x8xf32>) -> tensor<3x2x5x5xf32> {
  // expected-error @below {{needs a positive integer for 'heads'}}
  %0 = "oneflow.attention_scores"(%a, %b) {heads = 0, head_size = 4, query_stride = 4, key_stride = 4} : (tensor<3x5x8xf32>, tensor<3x5x8xf32>) -> tensor<3x2x5x5xf32>
  return %0 : tensor<3x2x5x5xf32>
}

// -----

func.func @heads_overlap(%a: tensor<3x5x8xf32>, %b: tensor<3x5x8xf32>) -> tensor<3x2x5x5xf32> {
  // expected-error @below {{needs at least the head size for 'query_stride'}}
  %0 = "oneflow.attention_scores"(%a, %b) {heads = 2, head_size = 4, query_stride = 3, key_stride = 4} : (tensor<3x5x8xf32>, tensor<3x5x8xf32>) -> tensor<3x2x5x5xf32>
  return %0 : tensor<3x2x5x5xf32>
}

// -----

func.func @negative_offset(%a: tensor<3x5x8xf32>, %b: tensor<3x5x8xf32>) -> tensor<3x2x5x5xf32> {
  // expected-error @below {{needs 0 or more for 'key_offset'}}
  %0 = "oneflow.attention_scores"(%a, %b) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4, key_offset = -1} : (tensor<3x5x8xf32>, tensor<3x5x8xf32>) -> tensor<3x2x5x5xf32>
  return %0 : tensor<3x2x5x5xf32>
}

// -----

func.func @past_the_end(%a: tensor<3x5x8xf32>, %b: tensor<3x5x8xf32>) -> tensor<3x2x5x5xf32> {
  // expected-error @below {{cannot find 2 heads of 4 features, 4 apart and from 1 on, in 3x5x8xf32}}
  %0 = "oneflow.attention_scores"(%a, %b) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4, key_offset = 1} : (tensor<3x5x8xf32>, tensor<3x5x8xf32>) -> tensor<3x2x5x5xf32>
  return %0 : tensor<3x2x5x5xf32>
}

// -----

func.func @not_packed(%a: tensor<3x5x8xf32>, %b: tensor<3x5xf32>) -> tensor<3x2x5x5xf32> {
  // expected-error @below {{needs a packed tensor of rank 3}}
  %0 = "oneflow.attention_scores"(%a, %b) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4} : (tensor<3x5x8xf32>, tensor<3x5xf32>) -> tensor<3x2x5x5xf32>
  return %0 : tensor<3x2x5x5xf32>
}

// -----

func.func @batches_differ(%a: tensor<3x5x8xf32>, %b: tensor<1x5x8xf32>) -> tensor<3x2x5x5xf32> {
  // expected-error @below {{needs one batch size}}
  %0 = "oneflow.attention_scores"(%a, %b) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4} : (tensor<3x5x8xf32>, tensor<1x5x8xf32>) -> tensor<3x2x5x5xf32>
  return %0 : tensor<3x2x5x5xf32>
}

// -----

func.func @integers(%a: tensor<3x5x8xi32>, %b: tensor<3x5x8xi32>) -> tensor<3x2x5x5xi32> {
  // expected-error @below {{needs floats of one dtype, not int32}}
  %0 = "oneflow.attention_scores"(%a, %b) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4} : (tensor<3x5x8xi32>, tensor<3x5x8xi32>) -> tensor<3x2x5x5xi32>
  return %0 : tensor<3x2x5x5xi32>
}

// -----

func.func @weights_of_one_head(%a: tensor<3x1x5x5xf32>, %b: tensor<3x5x8xf32>) -> tensor<3x5x8xf32> {
  // expected-error @below {{cannot apply the weights 3x1x5x5xf32 to 2 heads}}
  %0 = "oneflow.attention_context"(%a, %b) {heads = 2, head_size = 4, value_stride = 4} : (tensor<3x1x5x5xf32>, tensor<3x5x8xf32>) -> tensor<3x5x8xf32>
  return %0 : tensor<3x5x8xf32>
}

// -----

func.func @unknown_step(%a: tensor<3x5xf32>, %b: tensor<3x5xf32>) -> tensor<3x5xf32> {
  // expected-error @below {{needs a list of steps}}
  %0 = "oneflow.masked_softmax"(%a, %b) {steps = ["shift"]} : (tensor<3x5xf32>, tensor<3x5xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// -----

func.func @missing_operand(%a: tensor<3x5xf32>, %b: tensor<3x5xf32>) -> tensor<3x5xf32> {
  // expected-error @below {{needs 2 operands for its steps, not 1}}
  %0 = "oneflow.masked_softmax"(%a, %b) {steps = ["fill"]} : (tensor<3x5xf32>, tensor<3x5xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// -----

func.func @larger_mask(%a: tensor<5xf32>, %b: tensor<3x5xf32>) -> tensor<3x5xf32> {
  // expected-error @below {{cannot broadcast 3x5xf32 to 5xf32}}
  %0 = "oneflow.masked_softmax"(%a, %b) {steps = ["add"]} : (tensor<5xf32>, tensor<3x5xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// -----

func.func @bias_of_another_dtype(%a: tensor<3x5xf32>, %b: tensor<5xf64>) -> tensor<3x5xf32> {
  // expected-error @below {{needs floats of one dtype, not float32 and float64}}
  %0 = "oneflow.masked_softmax"(%a, %b) {steps = ["add"]} : (tensor<3x5xf32>, tensor<5xf64>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// -----

func.func @missing_axis(%a: tensor<3x5xf32>) -> tensor<3x5xf32> {
  // expected-error @below {{has the axis 2}}
  %0 = "oneflow.layer_normalization"(%a) {axis = 2, epsilon = 0.5} : (tensor<3x5xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// -----

func.func @negative_epsilon(%a: tensor<3x5xf32>) -> tensor<3x5xf32> {
  // expected-error @below {{needs 0 or more for 'epsilon'}}
  %0 = "oneflow.layer_normalization"(%a) {axis = 1, epsilon = -0.5} : (tensor<3x5xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// -----

func.func @short_gamma(%a: tensor<3x5xf32>, %b: tensor<3xf32>) -> tensor<3x5xf32> {
  // expected-error @below {{needs the size 5 where 3xf32 has 3}}
  %0 = "oneflow.layer_normalization"(%a, %b) {axis = 1, epsilon = 0.5} : (tensor<3x5xf32>, tensor<3xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

// -----

func.func @short_bias(%a: tensor<3x5xf32>, %b: tensor<3xf32>) -> tensor<3x5xf32> {
  // expected-error @below {{needs the size 5 where 3xf32 has 3}}
  %0 = "oneflow.bias_gelu"(%a, %b) {approximation = "tanh"} : (tensor<3x5xf32>, tensor<3xf32>) -> tensor<3x5xf32>
  return %0 : tensor<3x5xf32>
}

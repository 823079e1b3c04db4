// RUN: %opt --lower-to-linalg --verify-diagnostics

func.func @scalar(%x: tensor<f32>, %w: tensor<1x1x4xf32>) -> tensor<4xf32> {
  // expected-error @below {{needs an input of rank 1 or more}}
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 4, rows = 2, lanes = 4} : (tensor<f32>, tensor<1x1x4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @float64(%x: tensor<5x3xf64>, %w: tensor<1x3x4xf32>) -> tensor<5x4xf32> {
  // expected-error @below {{needs float32 elements}}
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 4, rows = 2, lanes = 4} : (tensor<5x3xf64>, tensor<1x3x4xf32>) -> tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

func.func @no_pixels(%x: tensor<1x0x5x4xf32>) -> tensor<1x1x1x4xf32> {
  // expected-error @below {{needs float32 elements}}
  %0 = "oneflow.channel_mean"(%x) {lanes = 4} : (tensor<1x0x5x4xf32>) -> tensor<1x1x1x4xf32>
  return %0 : tensor<1x1x1x4xf32>
}

// -----

func.func @too_few_terms(%x: tensor<5x3xf32>, %w: tensor<1x2x4xf32>) -> tensor<5x4xf32> {
  // expected-error @below {{which does not fit}}
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 4, rows = 2, lanes = 4} : (tensor<5x3xf32>, tensor<1x2x4xf32>) -> tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

func.func @too_few_panels(%x: tensor<5x3xf32>, %w: tensor<1x3x4xf32>) -> tensor<5x5xf32> {
  // expected-error @below {{which does not fit}}
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 5, rows = 2, lanes = 4} : (tensor<5x3xf32>, tensor<1x3x4xf32>) -> tensor<5x5xf32>
  return %0 : tensor<5x5xf32>
}

// -----

func.func @fewer_filters_than_lanes(%x: tensor<5x3xf32>, %w: tensor<1x3x4xf32>) -> tensor<5x3xf32> {
  // expected-error @below {{which does not fit}}
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 3, rows = 2, lanes = 4} : (tensor<5x3xf32>, tensor<1x3x4xf32>) -> tensor<5x3xf32>
  return %0 : tensor<5x3xf32>
}

// -----

func.func @part_of_a_vector(%x: tensor<5x3xf32>, %w: tensor<1x3x6xf32>) -> tensor<5x4xf32> {
  // expected-error @below {{which does not fit}}
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 4, rows = 2, lanes = 4} : (tensor<5x3xf32>, tensor<1x3x6xf32>) -> tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

func.func @unknown_step(%x: tensor<5x3xf32>, %w: tensor<1x3x4xf32>) -> tensor<5x4xf32> {
  // expected-error @below {{needs a list of post-ops}}
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 4, rows = 2, lanes = 4, post_ops = ["sin"]} : (tensor<5x3xf32>, tensor<1x3x4xf32>) -> tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

func.func @step_without_operand(%x: tensor<5x3xf32>, %w: tensor<1x3x4xf32>) -> tensor<5x4xf32> {
  // expected-error @below {{needs 1 operands and 0 values for its post-ops}}
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 4, rows = 2, lanes = 4, post_ops = ["add"]} : (tensor<5x3xf32>, tensor<1x3x4xf32>) -> tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

func.func @step_without_value(%x: tensor<5x3xf32>, %w: tensor<1x3x4xf32>) -> tensor<5x4xf32> {
  // expected-error @below {{needs 0 operands and 1 values for its post-ops}}
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 4, rows = 2, lanes = 4, post_ops = ["leaky_relu"]} : (tensor<5x3xf32>, tensor<1x3x4xf32>) -> tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

func.func @short_operand(%x: tensor<5x3xf32>, %w: tensor<1x3x4xf32>, %b: tensor<3xf32>) -> tensor<5x4xf32> {
  // expected-error @below {{cannot combine}}
  %0 = "oneflow.packed_matmul"(%x, %w, %b) {filters = 4, rows = 2, lanes = 4, post_ops = ["add"]} : (tensor<5x3xf32>, tensor<1x3x4xf32>, tensor<3xf32>) -> tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

func.func @uneven_groups(%x: tensor<1x5x5x3xf32>, %w: tensor<2x13x4xf32>) -> tensor<1x5x5x8xf32> {
  // expected-error @below {{which does not fit}}
  %0 = "oneflow.packed_conv"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], groups = 2, filters = 8, rows = 2, lanes = 4} : (tensor<1x5x5x3xf32>, tensor<2x13x4xf32>) -> tensor<1x5x5x8xf32>
  return %0 : tensor<1x5x5x8xf32>
}

// -----

func.func @negative_padding(%x: tensor<1x5x5x3xf32>, %w: tensor<1x27x4xf32>) -> tensor<1x1x1x4xf32> {
  // expected-error @below {{does not take negative padding}}
  %0 = "oneflow.packed_conv"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [-1, -1], filters = 4, rows = 2, lanes = 4} : (tensor<1x5x5x3xf32>, tensor<1x27x4xf32>) -> tensor<1x1x1x4xf32>
  return %0 : tensor<1x1x1x4xf32>
}

// -----

func.func @other_window(%x: tensor<1x5x5x4xf32>, %w: tensor<2x2x4xf32>) -> tensor<1x5x5x4xf32> {
  // expected-error @below {{which does not fit}}
  %0 = "oneflow.depthwise_conv"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], lanes = 4} : (tensor<1x5x5x4xf32>, tensor<2x2x4xf32>) -> tensor<1x5x5x4xf32>
  return %0 : tensor<1x5x5x4xf32>
}

// -----

func.func @fewer_channels_than_lanes(%x: tensor<1x5x5x3xf32>) -> tensor<1x5x5x3xf32> {
  // expected-error @below {{needs images of 4 channels or more}}
  %0 = "oneflow.window_maximum"(%x) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1], lanes = 4} : (tensor<1x5x5x3xf32>) -> tensor<1x5x5x3xf32>
  return %0 : tensor<1x5x5x3xf32>
}

// -----

func.func @no_image(%x: tensor<5x5x4xf32>) -> tensor<5x1x1x4xf32> {
  // expected-error @below {{needs images of 4 channels or more}}
  %0 = "oneflow.channel_mean"(%x) {lanes = 4} : (tensor<5x5x4xf32>) -> tensor<5x1x1x4xf32>
  return %0 : tensor<5x1x1x4xf32>
}

// -----

func.func @ragged_row(%x: tensor<3x6xf32>, %g: tensor<6xf32>, %b: tensor<6xf32>) -> tensor<3x6xf32> {
  // expected-error @below {{needs whole vectors in a row}}
  %0 = "oneflow.row_normalization"(%x, %g, %b) {epsilon = 0.5, lanes = 4} : (tensor<3x6xf32>, tensor<6xf32>, tensor<6xf32>) -> tensor<3x6xf32>
  return %0 : tensor<3x6xf32>
}

// -----

func.func @short_shift(%x: tensor<3x8xf32>, %g: tensor<8xf32>, %b: tensor<4xf32>) -> tensor<3x8xf32> {
  // expected-error @below {{a scale and shift of its size}}
  %0 = "oneflow.row_normalization"(%x, %g, %b) {epsilon = 0.5, lanes = 4} : (tensor<3x8xf32>, tensor<8xf32>, tensor<4xf32>) -> tensor<3x8xf32>
  return %0 : tensor<3x8xf32>
}

// -----

func.func @heads_past_the_end(%q: tensor<3x5x8xf32>, %k: tensor<3x7x8xf32>, %v: tensor<3x7x8xf32>) -> tensor<3x5x8xf32> {
  // expected-error @below {{cannot find 2 heads of 4 features}}
  %0 = "oneflow.attention"(%q, %k, %v) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4, value_stride = 4, rows = 2, vectors = 1, lanes = 4, steps = [], value_offset = 1} : (tensor<3x5x8xf32>, tensor<3x7x8xf32>, tensor<3x7x8xf32>) -> tensor<3x5x8xf32>
  return %0 : tensor<3x5x8xf32>
}

// -----

func.func @too_many_queries(%q: tensor<3x5x8xf32>, %k: tensor<3x7x8xf32>, %v: tensor<3x7x8xf32>) -> tensor<3x5x8xf32> {
  // expected-error @below {{cannot keep 256 queries of 4 features on the stack}}
  %0 = "oneflow.attention"(%q, %k, %v) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4, value_stride = 4, rows = 2, vectors = 64, lanes = 4, steps = []} : (tensor<3x5x8xf32>, tensor<3x7x8xf32>, tensor<3x7x8xf32>) -> tensor<3x5x8xf32>
  return %0 : tensor<3x5x8xf32>
}

// -----

func.func @fewer_values_than_keys(%q: tensor<3x5x8xf32>, %k: tensor<3x7x8xf32>, %v: tensor<3x6x8xf32>) -> tensor<3x5x8xf32> {
  // expected-error @below {{cannot attend from}}
  %0 = "oneflow.attention"(%q, %k, %v) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4, value_stride = 4, rows = 2, vectors = 1, lanes = 4, steps = []} : (tensor<3x5x8xf32>, tensor<3x7x8xf32>, tensor<3x6x8xf32>) -> tensor<3x5x8xf32>
  return %0 : tensor<3x5x8xf32>
}

// -----

func.func @other_batch(%q: tensor<2x5x8xf32>, %k: tensor<3x7x8xf32>, %v: tensor<3x7x8xf32>) -> tensor<2x5x8xf32> {
  // expected-error @below {{cannot attend from}}
  %0 = "oneflow.attention"(%q, %k, %v) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4, value_stride = 4, rows = 2, vectors = 1, lanes = 4, steps = []} : (tensor<2x5x8xf32>, tensor<3x7x8xf32>, tensor<3x7x8xf32>) -> tensor<2x5x8xf32>
  return %0 : tensor<2x5x8xf32>
}

// -----

func.func @mask_over_the_scores(%q: tensor<3x5x8xf32>, %k: tensor<3x7x8xf32>, %v: tensor<3x7x8xf32>, %mask: tensor<2x3x2x5x7xf32>) -> tensor<3x5x8xf32> {
  // expected-error @below {{cannot broadcast}}
  %0 = "oneflow.attention"(%q, %k, %v, %mask) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4, value_stride = 4, rows = 2, vectors = 1, lanes = 4, steps = ["add"]} : (tensor<3x5x8xf32>, tensor<3x7x8xf32>, tensor<3x7x8xf32>, tensor<2x3x2x5x7xf32>) -> tensor<3x5x8xf32>
  return %0 : tensor<3x5x8xf32>
}

// -----

func.func @integer_mask(%q: tensor<3x5x8xf32>, %k: tensor<3x7x8xf32>, %v: tensor<3x7x8xf32>, %mask: tensor<7xi64>, %low: tensor<f32>) -> tensor<3x5x8xf32> {
  // expected-error @below {{needs float32 elements}}
  %0 = "oneflow.attention"(%q, %k, %v, %mask, %low) {heads = 2, head_size = 4, query_stride = 4, key_stride = 4, value_stride = 4, rows = 2, vectors = 1, lanes = 4, steps = ["fill"]} : (tensor<3x5x8xf32>, tensor<3x7x8xf32>, tensor<3x7x8xf32>, tensor<7xi64>, tensor<f32>) -> tensor<3x5x8xf32>
  return %0 : tensor<3x5x8xf32>
}

// -----

func.func @int8_in_two_lanes(%x: tensor<5x2xi8>, %w: tensor<1x1x2x2xi8>) -> tensor<5x2xf32> {
  // expected-error @below {{has a dot product for 4, 8, 16 lanes, not 2}}
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 2, rows = 2, lanes = 2, dot_product = "pmaddwd"} : (tensor<5x2xi8>, tensor<1x1x2x2xi8>) -> tensor<5x2xf32>
  return %0 : tensor<5x2xf32>
}

// -----

func.func @int8_with_odd_terms(%x: tensor<5x3xi8>, %w: tensor<1x1x4x2xi8>) -> tensor<5x4xf32> {
  // expected-error @below {{which does not fit}}
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 4, rows = 2, lanes = 4, dot_product = "pmaddwd"} : (tensor<5x3xi8>, tensor<1x1x4x2xi8>) -> tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

func.func @int8_with_half_a_step(%x: tensor<5x4xi8>, %w: tensor<1x1x4x4xi8>, %starts: tensor<4xi32>) -> tensor<5x4xf32> {
  // expected-error @below {{which does not fit}}
  %0 = "oneflow.packed_matmul"(%x, %w, %starts) {filters = 4, rows = 2, lanes = 4, dot_product = "pmaddubsw"} : (tensor<5x4xi8>, tensor<1x1x4x4xi8>, tensor<4xi32>) -> tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

func.func @int8_overflow(%x: tensor<1x200000xi8>, %w: tensor<1x100000x4x2xi8>) -> tensor<1x4xf32> {
  // expected-error @below {{could overflow int32}}
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 4, rows = 1, lanes = 4, dot_product = "pmaddwd"} : (tensor<1x200000xi8>, tensor<1x100000x4x2xi8>) -> tensor<1x4xf32>
  return %0 : tensor<1x4xf32>
}

// -----

func.func @unsigned_without_starts(%x: tensor<5x4xui8>, %w: tensor<1x1x4x4xi8>) -> tensor<5x4xf32> {
  // expected-error @below {{needs an int32 for each filter}}
  %0 = "oneflow.packed_matmul"(%x, %w) {filters = 4, rows = 1, lanes = 4, dot_product = "avx-vnni"} : (tensor<5x4xui8>, tensor<1x1x4x4xi8>) -> tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

func.func @paired_without_a_table(%x: tensor<5x6xf32>, %w: tensor<1x6x4xf32>, %b: tensor<4xf32>) -> tensor<5x4xf32> {
  // expected-error @below {{as its first operand, since it is paired}}
  %0 = "oneflow.packed_matmul"(%x, %w, %b) {filters = 4, rows = 1, lanes = 4, paired = true} : (tensor<5x6xf32>, tensor<1x6x4xf32>, tensor<4xf32>) -> tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

func.func @too_few_to_pair(%x: tensor<5x5xf32>, %w: tensor<1x5x4xf32>, %table: tensor<12xf32>) -> tensor<5x4xf32> {
  // expected-error @below {{can be paired only with six channels}}
  %0 = "oneflow.packed_matmul"(%x, %w, %table) {filters = 4, rows = 1, lanes = 4, paired = true} : (tensor<5x5xf32>, tensor<1x5x4xf32>, tensor<12xf32>) -> tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

func.func @narrow_and_paired(%x: tensor<5x6xf32>, %w: tensor<1x6x4xi8>, %table: tensor<12xf32>) -> tensor<5x4xf32> {
  // expected-error @below {{can be paired only with float32 weights}}
  %0 = "oneflow.packed_matmul"(%x, %w, %table) {filters = 4, rows = 1, lanes = 4, weight_format = "int8", paired = true} : (tensor<5x6xf32>, tensor<1x6x4xi8>, tensor<12xf32>) -> tensor<5x4xf32>
  return %0 : tensor<5x4xf32>
}

// -----

func.func @winograd_with_a_stride(%x: tensor<1x5x5x4xf32>, %w: tensor<1x36x4xf32>) -> tensor<1x2x2x4xf32> {
  // expected-error @below {{needs a 3 x 3 window}}
  %0 = "oneflow.winograd_conv"(%x, %w) {kernel_size = [3, 3], strides = [2, 2], dilation_rate = [1, 1], padding_before = [0, 0], filters = 4, rows = 1, lanes = 4} : (tensor<1x5x5x4xf32>, tensor<1x36x4xf32>) -> tensor<1x2x2x4xf32>
  return %0 : tensor<1x2x2x4xf32>
}

// -----

func.func @winograd_with_few_terms(%x: tensor<1x5x5x4xf32>, %w: tensor<1x32x4xf32>) -> tensor<1x3x3x4xf32> {
  // expected-error @below {{which does not fit}}
  %0 = "oneflow.winograd_conv"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0], filters = 4, rows = 1, lanes = 4} : (tensor<1x5x5x4xf32>, tensor<1x32x4xf32>) -> tensor<1x3x3x4xf32>
  return %0 : tensor<1x3x3x4xf32>
}

// -----

func.func @expanding_with_few_panels(%x: tensor<1x3x3x2xf32>, %p: tensor<1x2x4xf32>, %w: tensor<3x3x8xf32>) -> tensor<1x1x1x8xf32> {
  // expected-error @below {{which do not fit}}
  %0 = "oneflow.expanding_depthwise_conv"(%x, %p, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0], filters = 8, rows = 1, vectors = 1, lanes = 4} : (tensor<1x3x3x2xf32>, tensor<1x2x4xf32>, tensor<3x3x8xf32>) -> tensor<1x1x1x8xf32>
  return %0 : tensor<1x1x1x8xf32>
}

// -----

func.func @part_of_a_vector(%a: tensor<6x9xf32>, %b: tensor<9x8xf32>) -> tensor<6x8xf32> {
  // expected-error @below {{has a tile or a part that does not suit it}}
  %0 = "oneflow.strided_matmul"(%a, %b) {perm_a = [0, 1], perm_b = [0, 1], perm_result = [0, 1], rows = 2, vectors = 2, lanes = 4, part = 3} : (tensor<6x9xf32>, tensor<9x8xf32>) -> tensor<6x8xf32>
  return %0 : tensor<6x8xf32>
}

// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @identity(
// CHECK-SAME: %[[ARG:.+]]: tensor<4xf32>
// CHECK: return %[[ARG]] : tensor<4xf32>
func.func @identity(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.identity"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @reshape_merges(
// CHECK-SAME: %[[ARG:.+]]: tensor<2x3x4xf32>
// CHECK: %[[COLLAPSE_SHAPE:.+]] = tensor.collapse_shape %[[ARG]] {{\[}}[0, 1], [2]] : tensor<2x3x4xf32> into tensor<6x4xf32>
// CHECK: return %[[COLLAPSE_SHAPE]] : tensor<6x4xf32>
func.func @reshape_merges(%a: tensor<2x3x4xf32>) -> tensor<6x4xf32> {
  %0 = "oneflow.reshape"(%a) {shape = [6, 4]} : (tensor<2x3x4xf32>) -> tensor<6x4xf32>
  return %0 : tensor<6x4xf32>
}

// CHECK-LABEL: @reshape_infers_a_size(
// CHECK-SAME: %[[ARG:.+]]: tensor<6x2xf32>
// CHECK: %[[EXPAND_SHAPE:.+]] = tensor.expand_shape %[[ARG]] {{\[}}[0, 1], [2]] output_shape [2, 3, 2] : tensor<6x2xf32> into tensor<2x3x2xf32>
// CHECK: return %[[EXPAND_SHAPE]] : tensor<2x3x2xf32>
func.func @reshape_infers_a_size(%a: tensor<6x2xf32>) -> tensor<2x3x2xf32> {
  %0 = "oneflow.reshape"(%a) {shape = [2, -1, 2]} : (tensor<6x2xf32>) -> tensor<2x3x2xf32>
  return %0 : tensor<2x3x2xf32>
}

// CHECK-LABEL: @reshape_regroups(
// CHECK-SAME: %[[ARG:.+]]: tensor<2x3x5xf32>
// CHECK: %[[COLLAPSE_SHAPE:.+]] = tensor.collapse_shape %[[ARG]] {{\[}}[0, 1], [2]] : tensor<2x3x5xf32> into tensor<6x5xf32>
// CHECK: %[[EXPAND_SHAPE:.+]] = tensor.expand_shape %[[COLLAPSE_SHAPE]] {{\[}}[0, 1], [2]] output_shape [3, 2, 5] : tensor<6x5xf32> into tensor<3x2x5xf32>
// CHECK: return %[[EXPAND_SHAPE]] : tensor<3x2x5xf32>
func.func @reshape_regroups(%a: tensor<2x3x5xf32>) -> tensor<3x2x5xf32> {
  %0 = "oneflow.reshape"(%a) {shape = [3, 2, 5]} : (tensor<2x3x5xf32>) -> tensor<3x2x5xf32>
  return %0 : tensor<3x2x5xf32>
}

// CHECK-LABEL: @expand_dims(
// CHECK-SAME: %[[ARG:.+]]: tensor<4xf32>
// CHECK: %[[EXPAND_SHAPE:.+]] = tensor.expand_shape %[[ARG]] {{\[}}[0, 1]] output_shape [4, 1] : tensor<4xf32> into tensor<4x1xf32>
// CHECK: return %[[EXPAND_SHAPE]] : tensor<4x1xf32>
func.func @expand_dims(%a: tensor<4xf32>) -> tensor<4x1xf32> {
  %0 = "oneflow.expand_dims"(%a) {axis = -1} : (tensor<4xf32>) -> tensor<4x1xf32>
  return %0 : tensor<4x1xf32>
}

// CHECK-LABEL: @squeeze(
// CHECK-SAME: %[[ARG:.+]]: tensor<1x4xf32>
// CHECK: %[[COLLAPSE_SHAPE:.+]] = tensor.collapse_shape %[[ARG]] {{\[}}[0, 1]] : tensor<1x4xf32> into tensor<4xf32>
// CHECK: return %[[COLLAPSE_SHAPE]] : tensor<4xf32>
func.func @squeeze(%a: tensor<1x4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.squeeze"(%a) {axes = [0]} : (tensor<1x4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @transpose(
// CHECK: linalg.generic {{.*}}(d1, d2, d0){{.*}}(d0, d1, d2)
func.func @transpose(%a: tensor<2x3x4xf32>) -> tensor<4x2x3xf32> {
  %0 = "oneflow.transpose"(%a) {perm = [2, 0, 1]} : (tensor<2x3x4xf32>) -> tensor<4x2x3xf32>
  return %0 : tensor<4x2x3xf32>
}

// CHECK-LABEL: @slice(
// CHECK-SAME: %[[ARG:.+]]: tensor<3x5xf32>
// CHECK: %[[EXTRACT_SLICE:.+]] = tensor.extract_slice %[[ARG]][1, 0] [2, 3] [1, 2] : tensor<3x5xf32> to tensor<2x3xf32>
// CHECK: return %[[EXTRACT_SLICE]] : tensor<2x3xf32>
func.func @slice(%a: tensor<3x5xf32>) -> tensor<2x3xf32> {
  %0 = "oneflow.slice"(%a) {start = [1, 0], stop = [3, 5], step = [1, 2]} : (tensor<3x5xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @concat(
// CHECK-SAME: %[[ARG:.+]]: tensor<2x1xf32>, %[[ARG2:.+]]: tensor<2x3xf32>
// CHECK: %[[INSERT_SLICE:.+]] = tensor.insert_slice %[[ARG]] into %{{.+}}[0, 0] [2, 1] [1, 1] : tensor<2x1xf32> into tensor<2x4xf32>
// CHECK: %[[INSERT_SLICE2:.+]] = tensor.insert_slice %[[ARG2]] into %[[INSERT_SLICE]][0, 1] [2, 3] [1, 1] : tensor<2x3xf32> into tensor<2x4xf32>
// CHECK: return %[[INSERT_SLICE2]] : tensor<2x4xf32>
func.func @concat(%a: tensor<2x1xf32>, %b: tensor<2x3xf32>) -> tensor<2x4xf32> {
  %0 = "oneflow.concat"(%a, %b) {axis = 1} : (tensor<2x1xf32>, tensor<2x3xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @pad(
// CHECK-SAME: %[[ARG:.+]]: tensor<2x4xf32>
// CHECK: %[[EXTRACT_SLICE:.+]] = tensor.extract_slice %[[ARG]][0, 1] [2, 3] [1, 1] : tensor<2x4xf32> to tensor<2x3xf32>
// CHECK: %[[CONSTANT:.+]] = arith.constant 1.500000e+00 : f32
// CHECK: %[[PAD:.+]] = tensor.pad %[[EXTRACT_SLICE]] low[1, 0] high[2, 0] {
// CHECK: tensor.yield %[[CONSTANT]] : f32
// CHECK: return %[[PAD]] : tensor<5x3xf32>
func.func @pad(%a: tensor<2x4xf32>) -> tensor<5x3xf32> {
  %0 = "oneflow.pad"(%a) {padding_before = [1, -1], padding_after = [2, 0], floating_constant_value = 1.5} : (tensor<2x4xf32>) -> tensor<5x3xf32>
  return %0 : tensor<5x3xf32>
}

// CHECK-LABEL: @amp_white_identity(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK-NEXT: return %[[X]]
func.func @amp_white_identity(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.amp_white_identity"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @to_contiguous(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK-NEXT: return %[[X]]
func.func @to_contiguous(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.to_contiguous"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @amp_black_identity(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK-NEXT: return %[[X]]
func.func @amp_black_identity(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.amp_black_identity"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @reshape_like(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: tensor.collapse_shape %[[X]] {{.*}} into tensor<6xf32>
func.func @reshape_like(%a: tensor<2x3xf32>, %b: tensor<6xi32>) -> tensor<6xf32> {
  %0 = "oneflow.reshape_like"(%a, %b) : (tensor<2x3xf32>, tensor<6xi32>) -> tensor<6xf32>
  return %0 : tensor<6xf32>
}

// CHECK-LABEL: @expand(
// CHECK: linalg.generic {{.*}}(d0, d1, d2) -> (d1)>{{.*}} outs(%{{.+}} : tensor<2x3x4xf32>)
func.func @expand(%a: tensor<3x1xf32>) -> tensor<2x3x4xf32> {
  %0 = "oneflow.expand"(%a) {expand_shape = [2, 3, 4]} : (tensor<3x1xf32>) -> tensor<2x3x4xf32>
  return %0 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @broadcast_like(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: linalg.generic {{.*}}(d0, d1) -> (d0)>{{.*}} ins(%[[X]] : tensor<2xf32>)
func.func @broadcast_like(%a: tensor<2xf32>, %b: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = "oneflow.broadcast_like"(%a, %b) {broadcast_axes = [1]} : (tensor<2xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @narrow(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: tensor.extract_slice %[[X]][0, 1] [3, 2] [1, 1]
func.func @narrow(%a: tensor<3x5xf32>) -> tensor<3x2xf32> {
  %0 = "oneflow.narrow"(%a) {dim = 1, start = 1, length = 2} : (tensor<3x5xf32>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}

// CHECK-LABEL: @split_like(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: tensor.extract_slice %[[X]][0] [2] [1]
// CHECK: tensor.extract_slice %[[X]][2] [3] [1]
func.func @split_like(%a: tensor<5xf32>, %b: tensor<2xf32>, %c: tensor<3xf32>) -> (tensor<2xf32>, tensor<3xf32>) {
  %0, %1 = "oneflow.split_like"(%a, %b, %c) {axis = 0} : (tensor<5xf32>, tensor<2xf32>, tensor<3xf32>) -> (tensor<2xf32>, tensor<3xf32>)
  return %0, %1 : tensor<2xf32>, tensor<3xf32>
}

// CHECK-LABEL: @stack(
// CHECK: tensor.insert_slice {{.*}}[0, 0] [3, 1] [1, 1]
// CHECK: tensor.insert_slice {{.*}}[0, 1] [3, 1] [1, 1]
func.func @stack(%a: tensor<3xf32>, %b: tensor<3xf32>) -> tensor<3x2xf32> {
  %0 = "oneflow.stack"(%a, %b) {axis = 1} : (tensor<3xf32>, tensor<3xf32>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}

// CHECK-LABEL: @slice_update(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: %[[COPY:.+]] = linalg.generic
// CHECK: %[[VALUE:.+]] = util.optimization_barrier %[[COPY]]
// CHECK: tensor.insert_slice %[[VALUE]] into %[[X]][1] [3] [2]
func.func @slice_update(%a: tensor<8xf32>, %b: tensor<3xf32>) -> tensor<8xf32> {
  %0 = "oneflow.slice_update"(%a, %b) {start = [1], stop = [7], step = [2]} : (tensor<8xf32>, tensor<3xf32>) -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

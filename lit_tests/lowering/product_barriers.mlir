// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s
// Some toolchains also get a barrier on each `%arg`, which `%{{[^a]}}` leaves out.

// CHECK-LABEL: @read_by_a_product(
// CHECK: %[[SLICE:.*]] = tensor.extract_slice
// CHECK-NEXT: util.optimization_barrier %[[SLICE]]
func.func @read_by_a_product(%x: tensor<4x9xf32>, %y: tensor<4x5xf32>) -> tensor<3x5xf32> {
  %0 = "oneflow.narrow"(%x) {dim = 1, start = 2, length = 3} : (tensor<4x9xf32>) -> tensor<4x3xf32>
  %1 = "oneflow.transpose"(%0) {perm = [1, 0]} : (tensor<4x3xf32>) -> tensor<3x4xf32>
  %2 = "oneflow.matmul"(%1, %y) : (tensor<3x4xf32>, tensor<4x5xf32>) -> tensor<3x5xf32>
  return %2 : tensor<3x5xf32>
}

// CHECK-LABEL: @added_to_a_product(
// CHECK: %[[SLICE:.*]] = tensor.extract_slice
// CHECK-NEXT: util.optimization_barrier %[[SLICE]]
func.func @added_to_a_product(%x: tensor<4x9xf32>, %y: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = "oneflow.narrow"(%x) {dim = 1, start = 2, length = 4} : (tensor<4x9xf32>) -> tensor<4x4xf32>
  %1 = "oneflow.matmul"(%y, %y) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = "oneflow.relu"(%1) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %3 = "oneflow.add_n"(%0, %2) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %3 : tensor<4x4xf32>
}

// The gate has a dispatch of its own, into which its slices can be fused.
// CHECK-LABEL: @gate_between_products(
// CHECK-NOT: util.optimization_barrier %{{[^a]}}
// CHECK: return
func.func @gate_between_products(%x: tensor<4x4xf32>, %y: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %0 = "oneflow.matmul"(%x, %y) : (tensor<4x4xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  %1 = "oneflow.narrow"(%0) {dim = 1, start = 0, length = 4} : (tensor<4x8xf32>) -> tensor<4x4xf32>
  %2 = "oneflow.narrow"(%0) {dim = 1, start = 4, length = 4} : (tensor<4x8xf32>) -> tensor<4x4xf32>
  %3 = "oneflow.broadcast_mul"(%1, %2) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %4 = "oneflow.matmul"(%3, %y) : (tensor<4x4xf32>, tensor<4x8xf32>) -> tensor<4x8xf32>
  return %4 : tensor<4x8xf32>
}

// CHECK-LABEL: @two_results(
// CHECK: %[[HIDDEN:.*]] = util.optimization_barrier %{{[^a]}}
// CHECK-NOT: util.optimization_barrier %{{[^a]}}
// CHECK: return %[[HIDDEN]],
func.func @two_results(%x: tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {
  %0 = "oneflow.matmul"(%x, %x) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = "oneflow.relu"(%0) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = "oneflow.add_n"(%1, %x) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %1, %2 : tensor<4x4xf32>, tensor<4x4xf32>
}

// Branches that join again, and a residual connection, leave each product one result.
// CHECK-LABEL: @one_result(
// CHECK-NOT: util.optimization_barrier %{{[^a]}}
// CHECK: return
func.func @one_result(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
  %0 = "oneflow.matmul"(%x, %x) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %1 = "oneflow.relu"(%0) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  %2 = "oneflow.broadcast_mul"(%0, %1) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %3 = "oneflow.matmul"(%2, %x) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %4 = "oneflow.add_n"(%2, %3) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return %4 : tensor<4x4xf32>
}

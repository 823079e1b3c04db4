// RUN: %opt --pack-qkv --fold-constants --print-weights | %reparse | FileCheck %s

!t = tensor<2x2xf32>

// The second layer has no bias, and its weight is defined after the first product.
// CHECK-LABEL: @packs(
// CHECK: %[[W:.*]] = "oneflow.variable"{{.*}}1.000000e+00], [2.000000e+00], [3.000000e+00]]>
// CHECK: %[[PRODUCT:.*]] = "oneflow.matmul"(%arg0, %[[W]])
// CHECK: %[[B:.*]] = "oneflow.variable"{{.*}}dense<[4.000000e+00, 0.000000e+00, 0.000000e+00]>
// CHECK: %[[PACKED:.*]] = "oneflow.add"(%[[PRODUCT]], %[[B]])
// CHECK: %[[Q:.*]] = "oneflow.narrow"(%[[PACKED]]) {dim = 1 : i64, length = 1 : i64, start = 0
// CHECK: %[[K:.*]] = "oneflow.narrow"(%[[PACKED]]) {dim = 1 : i64, length = 2 : i64, start = 1
// CHECK-NEXT: return %[[Q]], %[[K]]
func.func @packs(%x: tensor<5x1xf32>) -> (tensor<5x1xf32>, tensor<5x2xf32>) {
  %wq = "oneflow.variable"() {op_name = "wq", value = dense<1.0> : tensor<1x1xf32>} : () -> tensor<1x1xf32>
  %0 = "oneflow.matmul"(%x, %wq) {transpose_b = true} : (tensor<5x1xf32>, tensor<1x1xf32>) -> tensor<5x1xf32>
  %bq = "oneflow.variable"() {op_name = "bq", value = dense<4.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %q = "oneflow.bias_add"(%0, %bq) {axis = 1} : (tensor<5x1xf32>, tensor<1xf32>) -> tensor<5x1xf32>
  %wk = "oneflow.variable"() {op_name = "wk", value = dense<[[2.0], [3.0]]> : tensor<2x1xf32>} : () -> tensor<2x1xf32>
  %k = "oneflow.matmul"(%x, %wk) {transpose_b = true} : (tensor<5x1xf32>, tensor<2x1xf32>) -> tensor<5x2xf32>
  return %q, %k : tensor<5x1xf32>, tensor<5x2xf32>
}

// CHECK-LABEL: @shared_weights_are_packed_once(
// CHECK: %[[W:.*]] = "oneflow.variable"{{.*}}tensor<1x2xf32>
// CHECK: "oneflow.matmul"(%arg0, %[[W]])
// CHECK: "oneflow.matmul"(%{{.*}}, %[[W]])
func.func @shared_weights_are_packed_once(%x: tensor<5x1xf32>) -> (tensor<5x1xf32>, tensor<5x1xf32>) {
  %a = "oneflow.variable"() {op_name = "a", value = dense<1.0> : tensor<1x1xf32>} : () -> tensor<1x1xf32>
  %b = "oneflow.variable"() {op_name = "b", value = dense<2.0> : tensor<1x1xf32>} : () -> tensor<1x1xf32>
  %0 = "oneflow.matmul"(%x, %a) : (tensor<5x1xf32>, tensor<1x1xf32>) -> tensor<5x1xf32>
  %1 = "oneflow.matmul"(%x, %b) : (tensor<5x1xf32>, tensor<1x1xf32>) -> tensor<5x1xf32>
  %y = "oneflow.add_n"(%0, %1) : (tensor<5x1xf32>, tensor<5x1xf32>) -> tensor<5x1xf32>
  %2 = "oneflow.matmul"(%y, %a) : (tensor<5x1xf32>, tensor<1x1xf32>) -> tensor<5x1xf32>
  %3 = "oneflow.matmul"(%y, %b) : (tensor<5x1xf32>, tensor<1x1xf32>) -> tensor<5x1xf32>
  return %2, %3 : tensor<5x1xf32>, tensor<5x1xf32>
}

// Another axis of the weight, another factor, an operand that is no weight, and another input.
// CHECK-LABEL: @near_misses(
// CHECK-NOT: narrow
// CHECK: return
func.func @near_misses(%x: !t, %y: !t) -> (!t, !t, !t, !t, !t, !t) {
  %w = "oneflow.variable"() {op_name = "w", value = dense<1.0> : !t} : () -> !t
  %0 = "oneflow.matmul"(%x, %w) : (!t, !t) -> !t
  %1 = "oneflow.matmul"(%x, %w) {transpose_b = true} : (!t, !t) -> !t
  %2 = "oneflow.matmul"(%x, %w) {transpose_a = true} : (!t, !t) -> !t
  %3 = "oneflow.matmul"(%x, %w) {alpha = 2.0} : (!t, !t) -> !t
  %4 = "oneflow.matmul"(%x, %y) : (!t, !t) -> !t
  %5 = "oneflow.matmul"(%y, %w) : (!t, !t) -> !t
  return %0, %1, %2, %3, %4, %5 : !t, !t, !t, !t, !t, !t
}

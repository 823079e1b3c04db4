// RUN: %opt --fuse-attention | %reparse | FileCheck %s
// RUN: %opt --fuse-attention --print-locations | FileCheck %s --check-prefix=SOURCE

!packed = tensor<3x5x24xf32>
!part = tensor<3x5x8xf32>
!split = tensor<3x5x2x4xf32>
!heads = tensor<3x2x5x4xf32>
!scores = tensor<3x2x5x5xf32>

// CHECK-LABEL: @scores(
// CHECK-NEXT: "oneflow.attention_scores"(%arg0, %arg0) {head_size = 4 : i64, heads = 2 : i64, key_offset = 16 : i64, key_scale = 1.0
// CHECK-SAME: key_stride = 4 : i64, layout = "batch_major", query_offset = 8 : i64, query_scale = 2.5
// CHECK-NEXT: return
// SOURCE: "oneflow.attention_scores"{{.*}}loc("block.attention"("model.py":12:0))
func.func @scores(%x: !packed, %like: !part) -> !scores {
  %parts:3 = "oneflow.split_like"(%x, %like, %like, %like) {axis = 2} : (!packed, !part, !part, !part) -> (!part, !part, !part)
  %0 = "oneflow.scalar_div"(%parts#1) {has_int_operand = true, int_operand = 4} : (!part) -> !part
  %1 = "oneflow.reshape"(%0) {shape = [3, 5, 2, 4]} : (!part) -> !split
  %q = "oneflow.transpose"(%1) {perm = [0, 2, 1, 3]} : (!split) -> !heads
  %2 = "oneflow.reshape"(%parts#2) {shape = [3, 5, 2, 4]} : (!part) -> !split
  %k = "oneflow.transpose"(%2) {perm = [0, 2, 1, 3]} : (!split) -> !heads
  %3 = "oneflow.batch_matmul"(%q, %k) {transpose_b = true} : (!heads, !heads) -> !scores loc("block.attention"("model.py":12:0))
  return %3 : !scores
}

// CHECK-LABEL: @time_major_context(
// CHECK-NEXT: %[[WEIGHTS:.*]] = "oneflow.reshape"(%arg0) {shape = [3, 2, 7, 5]}
// CHECK-NEXT: "oneflow.attention_context"(%[[WEIGHTS]], %arg1) {head_size = 4 : i64, heads = 2 : i64, layout = "time_major", value_offset = 8 : i64, value_stride = 12
// CHECK-NEXT: return
func.func @time_major_context(%weights: tensor<6x7x5xf32>, %x: tensor<5x3x24xf32>) -> tensor<7x3x8xf32> {
  %0 = "oneflow.reshape"(%x) {shape = [5, 6, 12]} : (tensor<5x3x24xf32>) -> tensor<5x6x12xf32>
  %1 = "oneflow.narrow"(%0) {dim = 2, start = 8, length = 4} : (tensor<5x6x12xf32>) -> tensor<5x6x4xf32>
  %v = "oneflow.transpose"(%1) {perm = [1, 0, 2]} : (tensor<5x6x4xf32>) -> tensor<6x5x4xf32>
  %2 = "oneflow.batch_matmul"(%weights, %v) : (tensor<6x7x5xf32>, tensor<6x5x4xf32>) -> tensor<6x7x4xf32>
  %3 = "oneflow.transpose"(%2) {perm = [1, 0, 2]} : (tensor<6x7x4xf32>) -> tensor<7x6x4xf32>
  %4 = "oneflow.reshape"(%3) {shape = [7, 3, 8]} : (tensor<7x6x4xf32>) -> tensor<7x3x8xf32>
  return %4 : tensor<7x3x8xf32>
}

// CHECK-LABEL: @keys_have_another_user(
// CHECK-NOT: attention_scores
// CHECK: "oneflow.matmul"
func.func @keys_have_another_user(%x: !split, %y: !split) -> (!scores, !heads) {
  %q = "oneflow.transpose"(%x) {perm = [0, 2, 1, 3]} : (!split) -> !heads
  %k = "oneflow.transpose"(%y) {perm = [0, 2, 1, 3]} : (!split) -> !heads
  %0 = "oneflow.batch_matmul"(%q, %k) {transpose_b = true} : (!heads, !heads) -> !scores
  return %0, %k : !scores, !heads
}

// CHECK-LABEL: @sums_over_tokens(
// CHECK-NOT: attention_scores
// CHECK: "oneflow.matmul"
func.func @sums_over_tokens(%x: !split, %y: !split) -> tensor<3x2x4x4xf32> {
  %q = "oneflow.transpose"(%x) {perm = [0, 2, 1, 3]} : (!split) -> !heads
  %k = "oneflow.transpose"(%y) {perm = [0, 2, 1, 3]} : (!split) -> !heads
  %0 = "oneflow.batch_matmul"(%q, %k) {transpose_a = true} : (!heads, !heads) -> tensor<3x2x4x4xf32>
  return %0 : tensor<3x2x4x4xf32>
}

// CHECK-LABEL: @layouts_differ(
// CHECK-NOT: attention_scores
// CHECK: "oneflow.matmul"
func.func @layouts_differ(%x: !split, %y: tensor<5x3x2x4xf32>) -> !scores {
  %q = "oneflow.transpose"(%x) {perm = [0, 2, 1, 3]} : (!split) -> !heads
  %k = "oneflow.transpose"(%y) {perm = [1, 2, 0, 3]} : (tensor<5x3x2x4xf32>) -> !heads
  %0 = "oneflow.batch_matmul"(%q, %k) {transpose_b = true} : (!heads, !heads) -> !scores
  return %0 : !scores
}

// CHECK-LABEL: @batch_of_unknown_size(
// CHECK-NOT: attention_scores
// CHECK: "oneflow.matmul"
func.func @batch_of_unknown_size(%x: tensor<?x5x2x4xf32>) -> tensor<?x2x5x5xf32> {
  %q = "oneflow.transpose"(%x) {perm = [0, 2, 1, 3]} : (tensor<?x5x2x4xf32>) -> tensor<?x2x5x4xf32>
  %k = "oneflow.transpose"(%x) {perm = [0, 2, 3, 1]} : (tensor<?x5x2x4xf32>) -> tensor<?x2x4x5xf32>
  %0 = "oneflow.batch_matmul"(%q, %k) : (tensor<?x2x5x4xf32>, tensor<?x2x4x5xf32>) -> tensor<?x2x5x5xf32>
  return %0 : tensor<?x2x5x5xf32>
}

// RUN: %opt --channels-last --conv-to-matmul | FileCheck %s

// CHECK-LABEL: @batch_height_and_width(
// CHECK: "oneflow.im2col"{{.*}}-> tensor<?x?x?x3x3x4xf32, ["n", "h", "w"]>
// CHECK: "oneflow.matmul"{{.*}}-> tensor<?x8xf32, ["h*n*w"]>
// CHECK: "oneflow.reshape"{{.*}}{shape = ["n", "h", "w", 8]}
// CHECK: "oneflow.add"{{.*}}-> tensor<?x?x?x8xf32, ["n", "h", "w"]>
func.func @batch_height_and_width(%x: tensor<?x4x?x?xf32, ["n", "h", "w"]>, %y: tensor<?x?xf32, ["h", "w"]>) -> tensor<?x8x?x?xf32, ["n", "h", "w"]> {
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<8x4x3x3xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [1, 1]} : (tensor<?x4x?x?xf32, ["n", "h", "w"]>, tensor<8x4x3x3xf32>) -> tensor<?x8x?x?xf32, ["n", "h", "w"]>
  %1 = "oneflow.broadcast_add"(%0, %y) : (tensor<?x8x?x?xf32, ["n", "h", "w"]>, tensor<?x?xf32, ["h", "w"]>) -> tensor<?x8x?x?xf32, ["n", "h", "w"]>
  return %1 : tensor<?x8x?x?xf32, ["n", "h", "w"]>
}

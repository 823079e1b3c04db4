// RUN: %opt --channels-last | %reparse | FileCheck %s

// CHECK-LABEL: @followers_keep_the_layout(
// CHECK: %[[X:.+]] = "oneflow.transpose"(%arg0) {perm = [0, 2, 3, 1]}
// CHECK: %[[W:.+]] = "oneflow.transpose"{{.*}}-> tensor<4x1x1x3xf32>
// CHECK: %[[CONV:.+]] = "oneflow.conv"(%[[X]], %[[W]]) {data_format = "channels_last"
// CHECK-NOT: transpose{{.*}}x6x6
// CHECK: %[[BIAS:.+]] = "oneflow.transpose"{{.*}}-> tensor<1x1x1x4xf32>
// CHECK-NEXT: "oneflow.add"(%[[CONV]], %[[BIAS]])
// CHECK-NEXT: "oneflow.relu"{{.*}}-> tensor<1x6x6x4xf32>
// CHECK-NEXT: "oneflow.pad"{{.*}}padding_before = [0, 1, 0, 0]
// CHECK-NEXT: "oneflow.max_pool_2d"{{.*}}"channels_last"
// CHECK-NEXT: %[[SUM:.+]] = "oneflow.reduce"{{.*}}axis = [1, 2]
// CHECK-NEXT: "oneflow.transpose"(%[[SUM]]) {perm = [0, 3, 1, 2]}
func.func @followers_keep_the_layout(%x: tensor<1x3x6x6xf32>) -> tensor<1x4x1x1xf32> {
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<4x3x1x1xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [1, 1], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0]} : (tensor<1x3x6x6xf32>, tensor<4x3x1x1xf32>) -> tensor<1x4x6x6xf32>
  %b = "oneflow.variable"() {op_name = "b"} : () -> tensor<4xf32>
  %1 = "oneflow.bias_add"(%0, %b) {axis = 1} : (tensor<1x4x6x6xf32>, tensor<4xf32>) -> tensor<1x4x6x6xf32>
  %2 = "oneflow.relu"(%1) : (tensor<1x4x6x6xf32>) -> tensor<1x4x6x6xf32>
  %3 = "oneflow.pad"(%2) {padding_before = [0, 0, 1, 0], padding_after = [0, 0, 1, 0]} : (tensor<1x4x6x6xf32>) -> tensor<1x4x8x6xf32>
  %4, %indices4 = "oneflow.max_pool_2d"(%3) {kernel_size = [2, 2], stride = [2, 2], padding = [0, 0], dilation = [1, 1]} : (tensor<1x4x8x6xf32>) -> (tensor<1x4x4x3xf32>, tensor<1x4x4x3xi64>)
  %5 = "oneflow.reduce_sum"(%4) {axis = [2, 3], keepdims = true} : (tensor<1x4x4x3xf32>) -> tensor<1x4x1x1xf32>
  return %5 : tensor<1x4x1x1xf32>
}

// CHECK-LABEL: @lower_rank_operand(
// CHECK: "oneflow.mul"{{.*}}(tensor<1x6x5x4xf32>, tensor<1x1x5x1xf32>)
func.func @lower_rank_operand(%x: tensor<1x3x6x5xf32>) -> tensor<1x4x6x5xf32> {
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<4x3x1x1xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [1, 1], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0]} : (tensor<1x3x6x5xf32>, tensor<4x3x1x1xf32>) -> tensor<1x4x6x5xf32>
  %columns = "oneflow.variable"() {op_name = "columns"} : () -> tensor<5xf32>
  %1 = "oneflow.broadcast_mul"(%0, %columns) : (tensor<1x4x6x5xf32>, tensor<5xf32>) -> tensor<1x4x6x5xf32>
  return %1 : tensor<1x4x6x5xf32>
}

// CHECK-LABEL: @softmax_gets_its_layout_back(
// CHECK: %[[BACK:.+]] = "oneflow.transpose"{{.*}}[0, 3, 1, 2]
// CHECK-NEXT: "oneflow.softmax"(%[[BACK]])
func.func @softmax_gets_its_layout_back(%x: tensor<1x3x6x5xf32>) -> tensor<1x4x6x5xf32> {
  %w = "oneflow.variable"() {op_name = "w"} : () -> tensor<4x3x1x1xf32>
  %0 = "oneflow.conv2d"(%x, %w) {kernel_size = [1, 1], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0]} : (tensor<1x3x6x5xf32>, tensor<4x3x1x1xf32>) -> tensor<1x4x6x5xf32>
  %1 = "oneflow.softmax"(%0) : (tensor<1x4x6x5xf32>) -> tensor<1x4x6x5xf32>
  return %1 : tensor<1x4x6x5xf32>
}

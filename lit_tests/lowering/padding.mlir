// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @reflection_pad1d(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x5xf32>
// CHECK: arith.constant 2 : index
// CHECK: arith.subi
// CHECK: arith.maxsi
// CHECK: arith.constant 8 : index
// CHECK: arith.minsi
// CHECK: tensor.extract %[[X]]
func.func @reflection_pad1d(%a: tensor<1x2x5xf32>) -> tensor<1x2x8xf32> {
  %0 = "oneflow.reflection_pad1d"(%a) {padding = [2, 1]} : (tensor<1x2x5xf32>) -> tensor<1x2x8xf32>
  return %0 : tensor<1x2x8xf32>
}

// CHECK-LABEL: @reflection_pad2d(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x4x5xf32>
// CHECK: arith.constant 1 : index
// CHECK: arith.constant 8 : index
// CHECK: arith.constant 3 : index
// CHECK: arith.constant 6 : index
// CHECK: tensor.extract %[[X]]
func.func @reflection_pad2d(%a: tensor<1x2x4x5xf32>) -> tensor<1x2x7x8xf32> {
  %0 = "oneflow.reflection_pad2d"(%a) {padding = [1, 2, 3, 0]} : (tensor<1x2x4x5xf32>) -> tensor<1x2x7x8xf32>
  return %0 : tensor<1x2x7x8xf32>
}

// CHECK-LABEL: @reflection_of_a_dynamic_axis_is_guarded(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x?xf32>
// CHECK: arith.cmpi sgt
// CHECK: cf.assert {{.*}}smaller than the axis
// CHECK: tensor.extract %[[X]]
func.func @reflection_of_a_dynamic_axis_is_guarded(%a: tensor<1x2x?xf32>) -> tensor<1x2x?xf32> {
  %0 = "oneflow.reflection_pad1d"(%a) {padding = [2, 1]} : (tensor<1x2x?xf32>) -> tensor<1x2x?xf32>
  return %0 : tensor<1x2x?xf32>
}

// CHECK-LABEL: @replication_pad1d(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x5xi32>
// CHECK: arith.constant 2 : index
// CHECK: arith.subi
// CHECK: arith.constant 4 : i64
// CHECK: arith.minsi
// CHECK: arith.maxsi
// CHECK: tensor.extract %[[X]]
func.func @replication_pad1d(%a: tensor<1x2x5xi32>) -> tensor<1x2x14xi32> {
  %0 = "oneflow.replication_pad1d"(%a) {padding = [2, 7]} : (tensor<1x2x5xi32>) -> tensor<1x2x14xi32>
  return %0 : tensor<1x2x14xi32>
}

// CHECK-LABEL: @replication_pad2d_channels_last(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x4x6x2xf32>
// CHECK: %[[CHANNEL:.+]] = linalg.index 3
// CHECK: arith.constant 5 : i64
// CHECK: arith.constant 3 : i64
// CHECK: tensor.extract %[[X]]{{.*}}, %[[CHANNEL]]]
func.func @replication_pad2d_channels_last(%a: tensor<1x4x6x2xf32>) -> tensor<1x7x9x2xf32> {
  %0 = "oneflow.replication_pad2d"(%a) {padding = [1, 2, 3, 0], data_format = "channels_last"} : (tensor<1x4x6x2xf32>) -> tensor<1x7x9x2xf32>
  return %0 : tensor<1x7x9x2xf32>
}

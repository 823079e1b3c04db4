// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @gather(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: %[[ROW:.+]] = linalg.index 0
// CHECK: %[[LAST:.+]] = arith.constant 4 : i64
// CHECK: %[[BELOW:.+]] = arith.minsi %{{.+}}, %[[LAST]]
// CHECK: %[[INSIDE:.+]] = arith.maxsi %[[BELOW]]
// CHECK: %[[AT:.+]] = arith.index_cast %[[INSIDE]]
// CHECK: tensor.extract %[[X]]{{\[}}%[[ROW]], %[[AT]]]
func.func @gather(%a: tensor<2x5xf32>, %b: tensor<3xi64>) -> tensor<2x3xf32> {
  %0 = "oneflow.gather"(%a, %b) {axis = 1} : (tensor<2x5xf32>, tensor<3xi64>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @embedding(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: %[[COLUMN:.+]] = linalg.index 1
// CHECK: %[[LAST:.+]] = arith.constant 4 : i64
// CHECK: %[[BELOW:.+]] = arith.minsi %{{.+}}, %[[LAST]]
// CHECK: %[[INSIDE:.+]] = arith.maxsi %[[BELOW]]
// CHECK: %[[AT:.+]] = arith.index_cast %[[INSIDE]]
// CHECK: tensor.extract %[[X]]{{\[}}%[[AT]], %[[COLUMN]]]
func.func @embedding(%a: tensor<5x2xf32>, %b: tensor<3xi64>) -> tensor<3x2xf32> {
  %0 = "oneflow.embedding"(%a, %b) {padding_idx = 0} : (tensor<5x2xf32>, tensor<3xi64>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}

// CHECK-LABEL: @dim_gather(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: %[[COLUMN:.+]] = linalg.index 1
// CHECK: %[[LAST:.+]] = arith.constant 4 : i64
// CHECK: %[[BELOW:.+]] = arith.minsi %{{.+}}, %[[LAST]]
// CHECK: %[[INSIDE:.+]] = arith.maxsi %[[BELOW]]
// CHECK: %[[AT:.+]] = arith.index_cast %[[INSIDE]]
// CHECK: tensor.extract %[[X]]{{\[}}%[[AT]], %[[COLUMN]]]
func.func @dim_gather(%a: tensor<5x2xf32>, %b: tensor<3x2xi64>) -> tensor<3x2xf32> {
  %0 = "oneflow.dim_gather"(%a, %b) {dim = 0} : (tensor<5x2xf32>, tensor<3x2xi64>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}

// CHECK-LABEL: @batch_gather(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: %[[BATCH:.+]] = linalg.index 0
// CHECK: %[[COLUMN:.+]] = linalg.index 2
// CHECK: %[[LAST:.+]] = arith.constant 4 : i64
// CHECK: %[[BELOW:.+]] = arith.minsi %{{.+}}, %[[LAST]]
// CHECK: %[[INSIDE:.+]] = arith.maxsi %[[BELOW]]
// CHECK: %[[AT:.+]] = arith.index_cast %[[INSIDE]]
// CHECK: tensor.extract %[[X]]{{\[}}%[[BATCH]], %[[AT]], %[[COLUMN]]]
func.func @batch_gather(%a: tensor<2x5x4xf32>, %b: tensor<2x3xi64>) -> tensor<2x3x4xf32> {
  %0 = "oneflow.batch_gather"(%a, %b) : (tensor<2x5x4xf32>, tensor<2x3xi64>) -> tensor<2x3x4xf32>
  return %0 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @gather_nd(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: %[[NEGATIVE:.+]] = arith.cmpi slt
// CHECK: %[[SIZE:.+]] = arith.constant 5 : i64
// CHECK: %[[FROM_END:.+]] = arith.addi %{{.+}}, %[[SIZE]]
// CHECK: arith.select %[[NEGATIVE]], %[[FROM_END]]
// CHECK: %[[LAST:.+]] = arith.constant 4 : i64
// CHECK: %[[BELOW:.+]] = arith.minsi %{{.+}}, %[[LAST]]
// CHECK: %[[INSIDE:.+]] = arith.maxsi %[[BELOW]]
// CHECK: %[[AT:.+]] = arith.index_cast %[[INSIDE]]
// CHECK: %[[COLUMN:.+]] = linalg.index 1
// CHECK: tensor.extract %[[X]]{{\[}}%[[AT]], %[[COLUMN]]]
func.func @gather_nd(%a: tensor<5x2xf32>, %b: tensor<3x1xi64>) -> tensor<3x2xf32> {
  %0 = "oneflow.gather_nd"(%a, %b) : (tensor<5x2xf32>, tensor<3x1xi64>) -> tensor<3x2xf32>
  return %0 : tensor<3x2xf32>
}

// CHECK-LABEL: @one_hot(
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: %[[IS_HOT:.+]] = arith.cmpi eq
// CHECK: %[[ON:.+]] = arith.constant 7 : i64
// CHECK: %[[OFF:.+]] = arith.constant 0 : i64
// CHECK: arith.select %[[IS_HOT]], %[[ON]], %[[OFF]]
func.func @one_hot(%a: tensor<3xi64>) -> tensor<3x5xi64> {
  %0 = "oneflow.one_hot"(%a) {depth = 5, dtype = i64, integer_on_value = 7} : (tensor<3xi64>) -> tensor<3x5xi64>
  return %0 : tensor<3x5xi64>
}

// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @flip(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: %[[ROW:.+]] = linalg.index 0
// CHECK: %[[COLUMN:.+]] = linalg.index 1
// CHECK: %[[LAST:.+]] = arith.constant 4 : index
// CHECK: %[[MIRRORED:.+]] = arith.subi %[[LAST]], %[[COLUMN]]
// CHECK: tensor.extract %[[X]]{{\[}}%[[ROW]], %[[MIRRORED]]]
func.func @flip(%a: tensor<2x5xf32>) -> tensor<2x5xf32> {
  %0 = "oneflow.flip"(%a) {dims = [1]} : (tensor<2x5xf32>) -> tensor<2x5xf32>
  return %0 : tensor<2x5xf32>
}

// CHECK-LABEL: @roll(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: %[[DISTANCE:.+]] = arith.constant 3 : index
// CHECK: %[[AHEAD:.+]] = arith.addi %{{.+}}, %[[DISTANCE]]
// CHECK: %[[WRAPPED:.+]] = arith.subi %[[AHEAD]]
// CHECK: %[[AT:.+]] = arith.select %{{.+}}, %[[AHEAD]], %[[WRAPPED]]
// CHECK: tensor.extract %[[X]]{{\[}}%[[AT]]]
func.func @roll(%a: tensor<5xf32>) -> tensor<5xf32> {
  %0 = "oneflow.roll"(%a) {shifts = [2], dims = [0]} : (tensor<5xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @diag(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: %[[ROW:.+]] = linalg.index 0
// CHECK: %[[LAST:.+]] = arith.constant 2 : index
// CHECK: %[[AT:.+]] = arith.minsi %[[ROW]], %[[LAST]]
// CHECK: %[[ON_DIAGONAL:.+]] = arith.cmpi eq
// CHECK: %[[ELEMENT:.+]] = tensor.extract %[[X]]{{\[}}%[[AT]]]
// CHECK: arith.select %[[ON_DIAGONAL]], %[[ELEMENT]]
func.func @diag(%a: tensor<3xf32>) -> tensor<4x4xf32> {
  %0 = "oneflow.diag"(%a) {diagonal = 1} : (tensor<3xf32>) -> tensor<4x4xf32>
  return %0 : tensor<4x4xf32>
}

// CHECK-LABEL: @diagonal(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: %[[OTHER:.+]] = linalg.index 0
// CHECK: %[[STEP:.+]] = linalg.index 1
// CHECK: %[[ONE:.+]] = arith.constant 1 : index
// CHECK: %[[ROW:.+]] = arith.addi %[[STEP]], %[[ONE]]
// CHECK: %[[COLUMN:.+]] = arith.addi %[[STEP]]
// CHECK: tensor.extract %[[X]]{{\[}}%[[ROW]], %[[COLUMN]], %[[OTHER]]]
func.func @diagonal(%a: tensor<4x5x2xf32>) -> tensor<2x3xf32> {
  %0 = "oneflow.diagonal"(%a) {offset = -1} : (tensor<4x5x2xf32>) -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @as_strided(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: %[[OFFSET:.+]] = arith.constant 1 : index
// CHECK: %[[STRIDE:.+]] = arith.constant 2 : index
// CHECK: %[[DISTANCE:.+]] = arith.muli %{{.+}}, %[[STRIDE]]
// CHECK: %[[AT:.+]] = arith.addi %[[OFFSET]], %[[DISTANCE]]
// CHECK: tensor.extract %[[X]]{{\[}}%[[AT]]]
func.func @as_strided(%a: tensor<6xf32>) -> tensor<3xf32> {
  %0 = "oneflow.as_strided"(%a) {size = [3], stride = [2], storage_offset = 1} : (tensor<6xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @unfold_tensor(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: %[[WINDOW:.+]] = linalg.index 0
// CHECK: %[[TAP:.+]] = linalg.index 1
// CHECK: %[[STEP:.+]] = arith.constant 2 : index
// CHECK: %[[START:.+]] = arith.muli %[[WINDOW]], %[[STEP]]
// CHECK: %[[AT:.+]] = arith.addi %[[START]], %[[TAP]]
// CHECK: tensor.extract %[[X]]{{\[}}%[[AT]]]
func.func @unfold_tensor(%a: tensor<9xf32>) -> tensor<4x3xf32> {
  %0 = "oneflow.unfold_tensor"(%a) {dimension = 0, size = 3, step = 2} : (tensor<9xf32>) -> tensor<4x3xf32>
  return %0 : tensor<4x3xf32>
}

// CHECK-LABEL: @repeat_interleave(
// CHECK: cf.assert {{.*}}must add up to 5
// CHECK: %[[END:.+]] = tensor.extract
// CHECK: %[[PASSED:.+]] = arith.cmpi sle, %[[END]]
// CHECK: arith.select %[[PASSED]]
func.func @repeat_interleave(%a: tensor<2xi64>, %b: tensor<2xi64>) -> tensor<5xi64> {
  %0 = "oneflow.repeat_interleave"(%a, %b) {repeat_num = 5} : (tensor<2xi64>, tensor<2xi64>) -> tensor<5xi64>
  return %0 : tensor<5xi64>
}

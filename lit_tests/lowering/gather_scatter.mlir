// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// Rows of 2 x 16 are walked as one axis, in vectors, by two workgroups.
// CHECK-LABEL: stream.executable private @add_rows
// CHECK: memref.prefetch
// CHECK: %[[ROW:.+]] = vector.load {{.*}} vector<16xf32>
// CHECK: %[[TOTAL:.+]] = vector.load {{.*}} vector<16xf32>
// CHECK-NEXT: %[[SUM:.+]] = arith.addf %[[TOTAL]], %[[ROW]]
// CHECK: vector.store %[[SUM]]
// CHECK-LABEL: @gather_scatter_add(
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: cf.assert {{.*}}an index is out of range for the size 4
// CHECK: %[[COUNT:.+]] = arith.constant 2 : index
// CHECK-NEXT: flow.dispatch @add_rows_0::@add_rows_0[%[[COUNT]]]
func.func @gather_scatter_add(%x: tensor<4x2x16xf32>, %table: tensor<5x2x16xf32>, %sources: tensor<7xi64>, %targets: tensor<7xi32>) -> tensor<4x2x16xf32> {
  %0 = "oneflow.gather_scatter_add"(%x, %table, %sources, %targets) {axis = 0} : (tensor<4x2x16xf32>, tensor<5x2x16xf32>, tensor<7xi64>, tensor<7xi32>) -> tensor<4x2x16xf32>
  return %0 : tensor<4x2x16xf32>
}

// -----

// The zeros are written by the kernel, and not read from a tensor.
// CHECK-LABEL: stream.executable private @add_rows
// CHECK: %[[SCALE:.+]] = memref.load {{.*}} memref<?xf32
// CHECK-NEXT: %[[LANES:.+]] = vector.broadcast %[[SCALE]] : f32 to vector<4xf32>
// CHECK-NEXT: arith.divf %{{.+}}, %[[LANES]]
// CHECK-LABEL: @scaled_gather_scatter_add(
// CHECK: flow.dispatch {{.*}} : (tensor<7xi64>, tensor<7xi64>, tensor<5x4xf32>, tensor<7x1xf32>) -> tensor<3x4xf32>
func.func @scaled_gather_scatter_add(%table: tensor<5x4xf32>, %ids: tensor<7xi64>, %w: tensor<7x1xf32>) -> tensor<3x4xf32> {
  %0 = "oneflow.constant"() {shape = [3, 4], dtype = f32} : () -> tensor<3x4xf32>
  %1 = "oneflow.scaled_gather_scatter_add"(%0, %table, %ids, %ids, %w) {axis = 0, divisors = [0]} : (tensor<3x4xf32>, tensor<5x4xf32>, tensor<7xi64>, tensor<7xi64>, tensor<7x1xf32>) -> tensor<3x4xf32>
  return %1 : tensor<3x4xf32>
}

// -----

// CHECK-LABEL: @dim_scatter_largest(
// CHECK: %[[ANY:.+]] = iree_linalg_ext.scatter
// CHECK: iree_linalg_ext.scatter {{.*}} outs(%[[ANY]] : tensor<5xf32>)
// CHECK: arith.maximumf
func.func @dim_scatter_largest(%x: tensor<5xf32>, %ids: tensor<7xi64>, %updates: tensor<7xf32>) -> tensor<5xf32> {
  %0 = "oneflow.dim_scatter_largest"(%x, %ids, %updates) {dim = 0} : (tensor<5xf32>, tensor<7xi64>, tensor<7xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @dim_scatter_update(
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: %[[LAST:.+]] = arith.constant 4 : i64
// CHECK: %[[BELOW:.+]] = arith.minsi %{{.+}}, %[[LAST]]
// CHECK: %[[INSIDE:.+]] = arith.maxsi %[[BELOW]]
// CHECK: %[[AT:.+]] = arith.index_cast %[[INSIDE]]
// CHECK: arith.muli %[[AT]]
// CHECK: iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) {{.*}} outs(%{{.+}} : tensor<10xf32>)
// CHECK-NEXT: (%[[NEW:.+]]: f32, %[[OLD:.+]]: f32)
// CHECK-NEXT: iree_linalg_ext.yield %[[NEW]]
func.func @dim_scatter_update(%a: tensor<5x2xf32>, %b: tensor<3x2xi64>, %c: tensor<3x2xf32>) -> tensor<5x2xf32> {
  %0 = "oneflow.dim_scatter_update"(%a, %b, %c) {dim = 0} : (tensor<5x2xf32>, tensor<3x2xi64>, tensor<3x2xf32>) -> tensor<5x2xf32>
  return %0 : tensor<5x2xf32>
}

// CHECK-LABEL: @dim_scatter_add(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) {{.*}} outs(%[[X]] : tensor<5xf32>)
// CHECK-NEXT: (%[[NEW:.+]]: f32, %[[OLD:.+]]: f32)
// CHECK-NEXT: %[[RESULT:.+]] = arith.addf %[[OLD]], %[[NEW]]
// CHECK-NEXT: iree_linalg_ext.yield %[[RESULT]]
func.func @dim_scatter_add(%a: tensor<5xf32>, %b: tensor<3xi64>, %c: tensor<3xf32>) -> tensor<5xf32> {
  %0 = "oneflow.dim_scatter_add"(%a, %b, %c) {dim = 0} : (tensor<5xf32>, tensor<3xi64>, tensor<3xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @dim_scatter_mul(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) {{.*}} outs(%[[X]] : tensor<5xf32>)
// CHECK-NEXT: (%[[NEW:.+]]: f32, %[[OLD:.+]]: f32)
// CHECK-NEXT: %[[RESULT:.+]] = arith.mulf %[[OLD]], %[[NEW]]
// CHECK-NEXT: iree_linalg_ext.yield %[[RESULT]]
func.func @dim_scatter_mul(%a: tensor<5xf32>, %b: tensor<3xi64>, %c: tensor<3xf32>) -> tensor<5xf32> {
  %0 = "oneflow.dim_scatter_mul"(%a, %b, %c) {dim = 0} : (tensor<5xf32>, tensor<3xi64>, tensor<3xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @dim_scatter_update_scalar(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: arith.constant 1.500000e+00
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) {{.*}} outs(%[[X]] : tensor<5xf32>)
// CHECK-NEXT: (%[[NEW:.+]]: f32, %[[OLD:.+]]: f32)
// CHECK-NEXT: iree_linalg_ext.yield %[[NEW]]
func.func @dim_scatter_update_scalar(%a: tensor<5xf32>, %b: tensor<3xi64>) -> tensor<5xf32> {
  %0 = "oneflow.dim_scatter_update_scalar"(%a, %b) {dim = 0, src_scalar = 1.5} : (tensor<5xf32>, tensor<3xi64>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @dim_scatter_add_scalar(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: arith.constant 1.500000e+00
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) {{.*}} outs(%[[X]] : tensor<5xf32>)
// CHECK-NEXT: (%[[NEW:.+]]: f32, %[[OLD:.+]]: f32)
// CHECK-NEXT: %[[RESULT:.+]] = arith.addf %[[OLD]], %[[NEW]]
// CHECK-NEXT: iree_linalg_ext.yield %[[RESULT]]
func.func @dim_scatter_add_scalar(%a: tensor<5xf32>, %b: tensor<3xi64>) -> tensor<5xf32> {
  %0 = "oneflow.dim_scatter_add_scalar"(%a, %b) {dim = 0, src_scalar = 1.5} : (tensor<5xf32>, tensor<3xi64>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @tensor_scatter_nd_update(
// CHECK: cf.assert {{.*}}an index is out of range for the size 5 x 4
// CHECK: iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) {{.*}} outs(%{{.+}} : tensor<20x2xf32>)
// CHECK-NEXT: (%[[NEW:.+]]: f32, %[[OLD:.+]]: f32)
// CHECK-NEXT: iree_linalg_ext.yield %[[NEW]]
func.func @tensor_scatter_nd_update(%a: tensor<5x4x2xf32>, %b: tensor<3x2xf32>, %c: tensor<3x2xi64>) -> tensor<5x4x2xf32> {
  %0 = "oneflow.tensor_scatter_nd_update"(%a, %b, %c) : (tensor<5x4x2xf32>, tensor<3x2xf32>, tensor<3x2xi64>) -> tensor<5x4x2xf32>
  return %0 : tensor<5x4x2xf32>
}

// CHECK-LABEL: @scatter_nd(
// CHECK: %[[ZERO:.+]] = arith.constant 0.000000e+00
// CHECK: %[[ZEROS:.+]] = linalg.fill ins(%[[ZERO]] : f32)
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) {{.*}} outs(%[[ZEROS]] : tensor<5xf32>)
// CHECK-NEXT: (%[[NEW:.+]]: f32, %[[OLD:.+]]: f32)
// CHECK-NEXT: %[[RESULT:.+]] = arith.addf %[[OLD]], %[[NEW]]
// CHECK-NEXT: iree_linalg_ext.yield %[[RESULT]]
func.func @scatter_nd(%a: tensor<3x1xi64>, %b: tensor<3xf32>) -> tensor<5xf32> {
  %0 = "oneflow.scatter_nd"(%a, %b) {shape = [5]} : (tensor<3x1xi64>, tensor<3xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @scatter_nd_like(
// CHECK: %[[ZERO:.+]] = arith.constant 0.000000e+00
// CHECK: %[[ZEROS:.+]] = linalg.fill ins(%[[ZERO]] : f32)
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) {{.*}} outs(%[[ZEROS]] : tensor<5xf32>)
// CHECK-NEXT: (%[[NEW:.+]]: f32, %[[OLD:.+]]: f32)
// CHECK-NEXT: %[[RESULT:.+]] = arith.addf %[[OLD]], %[[NEW]]
// CHECK-NEXT: iree_linalg_ext.yield %[[RESULT]]
func.func @scatter_nd_like(%a: tensor<5xf32>, %b: tensor<3x1xi64>, %c: tensor<3xf32>) -> tensor<5xf32> {
  %0 = "oneflow.scatter_nd_like"(%a, %b, %c) : (tensor<5xf32>, tensor<3x1xi64>, tensor<3xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: @index_add(
// CHECK-SAME: %[[X:[a-z0-9]+]]:
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) {{.*}} outs(%[[X]] : tensor<5x8xf32>)
// CHECK-NEXT: (%[[NEW:.+]]: f32, %[[OLD:.+]]: f32)
// CHECK: %[[ALPHA:.+]] = arith.constant 1.500000e+00
// CHECK: %[[SCALED:.+]] = arith.mulf %[[NEW]], %[[ALPHA]]
// CHECK: arith.addf %[[OLD]], %[[SCALED]]
func.func @index_add(%a: tensor<5x8xf32>, %b: tensor<3xi64>, %c: tensor<3x8xf32>) -> tensor<5x8xf32> {
  %0 = "oneflow.index_add"(%a, %b, %c) {dim = 0, alpha = 1.5} : (tensor<5x8xf32>, tensor<3xi64>, tensor<3x8xf32>) -> tensor<5x8xf32>
  return %0 : tensor<5x8xf32>
}

// CHECK-LABEL: @unsorted_segment_sum(
// CHECK: %[[ZERO:.+]] = arith.constant 0.000000e+00
// CHECK: %[[ZEROS:.+]] = linalg.fill ins(%[[ZERO]] : f32)
// CHECK: cf.assert {{.*}}an index is out of range for the size 5
// CHECK: iree_linalg_ext.scatter dimension_map = [0] unique_indices(false) {{.*}} outs(%[[ZEROS]] : tensor<5x8xf32>)
// CHECK-NEXT: (%[[NEW:.+]]: f32, %[[OLD:.+]]: f32)
// CHECK: arith.addf %[[OLD]]
func.func @unsorted_segment_sum(%a: tensor<3x8xf32>, %b: tensor<3xi64>) -> tensor<5x8xf32> {
  %0 = "oneflow.unsorted_segment_sum"(%a, %b) {axis = 0, num_segments = 5} : (tensor<3x8xf32>, tensor<3xi64>) -> tensor<5x8xf32>
  return %0 : tensor<5x8xf32>
}

// An index that is a broadcast across the last axis moves whole rows, and is never stored in full.
// CHECK-LABEL: @expanded_index(
// CHECK-NOT: tensor<3x8xi64>
// CHECK: iree_linalg_ext.scatter {{.*}} : tensor<3x8xf32>, tensor<3x1xi64>) outs(%{{.+}} : tensor<5x8xf32>)
func.func @expanded_index(%a: tensor<5x8xf32>, %b: tensor<3x1xi64>, %c: tensor<3x8xf32>) -> tensor<5x8xf32> {
  %0 = "oneflow.expand"(%b) {expand_shape = [3, 8]} : (tensor<3x1xi64>) -> tensor<3x8xi64>
  %1 = "oneflow.dim_scatter_add"(%a, %0, %c) {dim = 0} : (tensor<5x8xf32>, tensor<3x8xi64>, tensor<3x8xf32>) -> tensor<5x8xf32>
  return %1 : tensor<5x8xf32>
}

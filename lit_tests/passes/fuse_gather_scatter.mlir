// RUN: %opt --fuse-gather-scatter | FileCheck %s

// CHECK-LABEL: @plain(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<4x8xf32>, %[[TABLE:[a-z0-9]+]]: tensor<5x8xf32>, %[[SOURCES:[a-z0-9]+]]: tensor<7xi64>, %[[TARGETS:[a-z0-9]+]]: tensor<7xi32>
// CHECK-NEXT: %[[Y:.+]] = "oneflow.gather_scatter_add"(%[[X]], %[[TABLE]], %[[SOURCES]], %[[TARGETS]]) {axis = 0 : i64, sources_from_end = false, targets_from_end = false}
// CHECK-NEXT: return %[[Y]]
func.func @plain(%x: tensor<4x8xf32>, %table: tensor<5x8xf32>, %sources: tensor<7xi64>, %targets: tensor<7xi32>) -> tensor<4x8xf32> {
  %0 = "oneflow.embedding"(%table, %sources) : (tensor<5x8xf32>, tensor<7xi64>) -> tensor<7x8xf32>
  %1 = "oneflow.index_add"(%x, %targets, %0) {dim = 0} : (tensor<4x8xf32>, tensor<7xi32>, tensor<7x8xf32>) -> tensor<4x8xf32>
  return %1 : tensor<4x8xf32>
}

// CHECK-LABEL: @scales_keep_their_order(
// CHECK-SAME: %[[W:[a-z0-9]+]]: tensor<7x1xf32>
// CHECK-DAG: %[[ZEROS:.+]] = "oneflow.constant"() {{.*}}floating_value = 0.0{{.*}} -> tensor<4x8xf32>
// CHECK-DAG: %[[THREE:.+]] = "oneflow.constant"() {{.*}}floating_value = 3.0{{.*}} -> tensor<1x1xf32>
// CHECK: "oneflow.scaled_gather_scatter_add"(%[[ZEROS]], {{.*}}, %[[W]], %[[THREE]]) {axis = 0 : i64, divisors = [1], sources_from_end = true, targets_from_end = true}
// CHECK-NEXT: return
func.func @scales_keep_their_order(%table: tensor<5x8xf32>, %ids: tensor<7x1xi64>, %w: tensor<7x1xf32>) -> tensor<4x8xf32> {
  %0 = "oneflow.gather_nd"(%table, %ids) : (tensor<5x8xf32>, tensor<7x1xi64>) -> tensor<7x8xf32>
  %1 = "oneflow.broadcast_mul"(%w, %0) : (tensor<7x1xf32>, tensor<7x8xf32>) -> tensor<7x8xf32>
  %2 = "oneflow.scalar_div"(%1) {has_int_operand = true, int_operand = 3} : (tensor<7x8xf32>) -> tensor<7x8xf32>
  %3 = "oneflow.scatter_nd"(%ids, %2) {shape = [4, 8]} : (tensor<7x1xi64>, tensor<7x8xf32>) -> tensor<4x8xf32>
  return %3 : tensor<4x8xf32>
}

// CHECK-LABEL: @dynamic(
// CHECK-NOT: oneflow.expand
// CHECK: "oneflow.gather_scatter_add"
// CHECK-NEXT: return
func.func @dynamic(%x: tensor<?x8xf32, ["n"]>, %sources: tensor<?xi64, ["e"]>, %targets: tensor<?x1xi64, ["e"]>) -> tensor<?x8xf32, ["n"]> {
  %0 = "oneflow.gather"(%x, %sources) {axis = 0} : (tensor<?x8xf32, ["n"]>, tensor<?xi64, ["e"]>) -> tensor<?x8xf32, ["e"]>
  %1 = "oneflow.expand"(%targets) {expand_shape = ["e", 8]} : (tensor<?x1xi64, ["e"]>) -> tensor<?x8xi64, ["e"]>
  %2 = "oneflow.dim_scatter_add"(%x, %1, %0) {dim = 0} : (tensor<?x8xf32, ["n"]>, tensor<?x8xi64, ["e"]>, tensor<?x8xf32, ["e"]>) -> tensor<?x8xf32, ["n"]>
  return %2 : tensor<?x8xf32, ["n"]>
}

// CHECK-LABEL: @unknown_sizes_stay(
// CHECK: "oneflow.gather"
// CHECK: "oneflow.index_add"
func.func @unknown_sizes_stay(%x: tensor<5x8xf32>, %sources: tensor<?xi64>, %targets: tensor<?xi64>) -> tensor<5x8xf32> {
  %0 = "oneflow.gather"(%x, %sources) {axis = 0} : (tensor<5x8xf32>, tensor<?xi64>) -> tensor<?x8xf32>
  %1 = "oneflow.index_add"(%x, %targets, %0) {dim = 0} : (tensor<5x8xf32>, tensor<?xi64>, tensor<?x8xf32>) -> tensor<5x8xf32>
  return %1 : tensor<5x8xf32>
}

// CHECK-LABEL: @another_user_stays(
// CHECK: "oneflow.gather"
// CHECK: "oneflow.index_add"
func.func @another_user_stays(%x: tensor<5x8xf32>, %ids: tensor<7xi64>) -> (tensor<5x8xf32>, tensor<7x8xf32>) {
  %0 = "oneflow.gather"(%x, %ids) {axis = 0} : (tensor<5x8xf32>, tensor<7xi64>) -> tensor<7x8xf32>
  %1 = "oneflow.index_add"(%x, %ids, %0) {dim = 0} : (tensor<5x8xf32>, tensor<7xi64>, tensor<7x8xf32>) -> tensor<5x8xf32>
  return %1, %0 : tensor<5x8xf32>, tensor<7x8xf32>
}

// CHECK-LABEL: @sort_before_scatter(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<5xf32>, %[[IDS:[a-z0-9]+]]: tensor<7xi64>, %[[UPDATES:[a-z0-9]+]]: tensor<7xf32>
// CHECK-NEXT: "oneflow.dim_scatter_largest"(%[[X]], %[[IDS]], %[[UPDATES]]) {dim = 0 : i64}
// CHECK-NEXT: return
func.func @sort_before_scatter(%x: tensor<5xf32>, %ids: tensor<7xi64>, %updates: tensor<7xf32>) -> tensor<5xf32> {
  %0 = "oneflow.arg_sort"(%updates) {direction = "ASCENDING"} : (tensor<7xf32>) -> tensor<7xi32>
  %1 = "oneflow.dim_gather"(%ids, %0) {dim = 0} : (tensor<7xi64>, tensor<7xi32>) -> tensor<7xi64>
  %2 = "oneflow.dim_gather"(%updates, %0) {dim = 0} : (tensor<7xf32>, tensor<7xi32>) -> tensor<7xf32>
  %3 = "oneflow.dim_scatter_update"(%x, %1, %2) {dim = 0} : (tensor<5xf32>, tensor<7xi64>, tensor<7xf32>) -> tensor<5xf32>
  return %3 : tensor<5xf32>
}

// CHECK-LABEL: @sort_along_another_axis_stays(
// CHECK: "oneflow.arg_sort"
// CHECK: "oneflow.dim_scatter_update"
func.func @sort_along_another_axis_stays(%x: tensor<3x3xf32>, %ids: tensor<3x3xi64>, %updates: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = "oneflow.arg_sort"(%updates) {direction = "ASCENDING"} : (tensor<3x3xf32>) -> tensor<3x3xi32>
  %1 = "oneflow.dim_gather"(%ids, %0) {dim = 0} : (tensor<3x3xi64>, tensor<3x3xi32>) -> tensor<3x3xi64>
  %2 = "oneflow.dim_gather"(%updates, %0) {dim = 0} : (tensor<3x3xf32>, tensor<3x3xi32>) -> tensor<3x3xf32>
  %3 = "oneflow.dim_scatter_update"(%x, %1, %2) {dim = 0} : (tensor<3x3xf32>, tensor<3x3xi64>, tensor<3x3xf32>) -> tensor<3x3xf32>
  return %3 : tensor<3x3xf32>
}

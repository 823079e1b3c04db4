// RUN: %opt --lower-to-linalg --verify-diagnostics | %reparse | FileCheck %s

// Each condition is checked before any tensor is touched.
// CHECK-LABEL: @positions(
// CHECK: cf.assert {{.*}}the axes of size seq differ
// CHECK: cf.assert {{.*}}the program needs seq <= 12: the model says so
// CHECK: cf.assert {{.*}}the program needs seq <= 16
// CHECK: tensor.extract_slice {{.*}} to tensor<?xf32>
func.func @positions(%x: tensor<?xf32, ["seq"]>, %y: tensor<?xf32, ["seq"]>, %table: tensor<16xf32>) -> tensor<?xf32, ["seq"]> {
  "oneflow.require_size"() {left = "seq", relation = "<=", right = 12, reason = "the model says so"} : () -> ()
  %0 = "oneflow.slice"(%table) {start = [0], stop = ["seq"], step = [1]} : (tensor<16xf32>) -> tensor<?xf32, ["seq"]>
  %1 = "oneflow.add_n"(%x, %y, %0) : (tensor<?xf32, ["seq"]>, tensor<?xf32, ["seq"]>, tensor<?xf32, ["seq"]>) -> tensor<?xf32, ["seq"]>
  return %1 : tensor<?xf32, ["seq"]>
}

// -----

// CHECK-LABEL: @reciprocal(
// CHECK: %[[N:.+]] = arith.muli
// CHECK: arith.index_cast %[[N]]
// CHECK: arith.divf
func.func @reciprocal(%x: tensor<?x?xf32, ["h", "w"]>) -> tensor<f32> {
  %0 = "oneflow.size"() {of = "h*w", power = -1.0, dtype = f32} : () -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

// The activation stays with the product, in front of the reshape that IREE cannot fuse through.
// CHECK-LABEL: @linear(
// CHECK: flow.tensor.reshape {{.*}} -> tensor<?x4xf32>
// CHECK: "reduction"
// CHECK-NOT: flow.tensor.reshape
// CHECK: arith.{{select|max}}
// CHECK: flow.tensor.reshape {{.*}} -> tensor<?x?x8xf32>
func.func @linear(%x: tensor<?x?x4xf32, ["b", "s"]>, %w: tensor<4x8xf32>) -> tensor<?x?x8xf32, ["b", "s"]> {
  %0 = "oneflow.broadcast_matmul"(%x, %w) : (tensor<?x?x4xf32, ["b", "s"]>, tensor<4x8xf32>) -> tensor<?x?x8xf32, ["b", "s"]>
  %1 = "oneflow.relu"(%0) : (tensor<?x?x8xf32, ["b", "s"]>) -> tensor<?x?x8xf32, ["b", "s"]>
  return %1 : tensor<?x?x8xf32, ["b", "s"]>
}

// -----

func.func @unknown_name(%x: tensor<?xf32, ["n"]>) -> tensor<f32> {
  // expected-error @below {{uses the size 'm', which no axis of an input has}}
  %0 = "oneflow.size"() {of = "m", dtype = f32} : () -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @wrong_formula(%x: tensor<?xf32, ["n"]>) -> tensor<?xf32, ["n+1"]> {
  // expected-error @below {{but its result is declared as}}
  %0 = "oneflow.relu"(%x) : (tensor<?xf32, ["n"]>) -> tensor<?xf32, ["n+1"]>
  return %0 : tensor<?xf32, ["n+1"]>
}

// -----

// expected-error @below {{must list a formula for each}}
func.func @too_few_formulas(%x: tensor<?x?xf32, ["n"]>) -> tensor<?x?xf32, ["n"]> {
  return %x : tensor<?x?xf32, ["n"]>
}

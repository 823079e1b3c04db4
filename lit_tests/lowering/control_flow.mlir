// RUN: %opt --split-input-file --lower-to-linalg | FileCheck %s

// Each branch calls a function of its own.
// CHECK-LABEL: func.func @cond(
// CHECK: %[[FLAG:.+]] = arith.cmpi ne
// CHECK: scf.if %[[FLAG]] -> (tensor<4xf32>)
// CHECK-NEXT: call @cond.region0(
// CHECK: } else {
// CHECK-NEXT: call @cond.region1(
// CHECK: func.func private @cond.region0(
// CHECK: arith.negf
// CHECK: func.func private @cond.region1(%[[X:.+]]: tensor<4xf32>)
// CHECK-NEXT: return %[[X]]
func.func @cond(%flag: tensor<i1>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.cond"(%flag, %x) ({
  ^bb0(%a: tensor<4xf32>):
    %1 = "oneflow.negative"(%a) : (tensor<4xf32>) -> tensor<4xf32>
    "oneflow.yield"(%1) : (tensor<4xf32>) -> ()
  }, {
  ^bb0(%a: tensor<4xf32>):
    "oneflow.yield"(%a) : (tensor<4xf32>) -> ()
  }) : (tensor<i1>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// Only the first operand is carried. The second stays the same in each step.
// CHECK-LABEL: func.func @while(
// CHECK: scf.while (%[[X:[a-z0-9]+]] = %{{[a-z0-9]+}}) : (tensor<f32>) -> tensor<f32>
// CHECK-NEXT: call @while.region0(%[[X]], %[[LIMIT:[a-z0-9]+]])
// CHECK: scf.condition(%{{.+}}) %[[X]]
// CHECK: %[[NEXT:.+]] = func.call @while.region1(%{{.+}}, %[[LIMIT]])
// CHECK-NEXT: scf.yield %[[NEXT]]
func.func @while(%x: tensor<f32>, %limit: tensor<f32>) -> tensor<f32> {
  %0 = "oneflow.while"(%x, %limit) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %1 = "oneflow.broadcast_less"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    "oneflow.yield"(%1) : (tensor<i1>) -> ()
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %1 = "oneflow.square"(%a) : (tensor<f32>) -> tensor<f32>
    "oneflow.yield"(%1) : (tensor<f32>) -> ()
  }) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

// CHECK: util.global private @parameter.weight0 = #flow.parameter.named<"model"::"parameter.weight0">
// CHECK-LABEL: func.func @parameter(
// CHECK: %[[W:.+]] = util.global.load @parameter.weight0 : tensor<2xf32>
// CHECK: return %[[W]]
func.func @parameter() -> tensor<2xf32> {
  %0 = "oneflow.parameter"() {op_name = "w"} : () -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

// The state follows the inputs, and its next value follows the outputs, in memory of its own.
// CHECK-LABEL: func.func @state(
// CHECK-SAME: %{{.+}}: tensor<i32>, %[[OLD:.+]]: tensor<2xf32>) -> (tensor<i32>, tensor<2xf32>)
// CHECK: linalg.generic {{.*}} ins(%[[OLD]] :
// CHECK: arith.negf
// CHECK: arith.select
// CHECK: %[[NEW:.+]] = util.optimization_barrier
// CHECK-NEXT: return %{{.+}}, %[[NEW]]
func.func @state(%x: tensor<i32>) -> tensor<i32> {
  %0 = "oneflow.state"() {op_name = "s"} : () -> tensor<2xf32>
  %1 = "oneflow.negative"(%0) : (tensor<2xf32>) -> tensor<2xf32>
  "oneflow.update_state"(%1) {op_name = "s"} : (tensor<2xf32>) -> ()
  return %x : tensor<i32>
}

// -----

// A slice of the state is written where it lies, and the rest is not copied.
// CHECK-LABEL: func.func @state_in_place(
// CHECK-SAME: %[[OLD:[a-z0-9]+]]: tensor<8xf32> {iree.abi.output = 0 : index})
// CHECK: %[[NEW:.+]] = tensor.insert_slice %{{.+}} into %[[OLD]][3] [2] [1]
// CHECK-NEXT: return %[[NEW]]
func.func @state_in_place(%x: tensor<2xf32>) {
  %0 = "oneflow.state"() {op_name = "s"} : () -> tensor<8xf32>
  %1 = "oneflow.slice_update"(%0, %x) {start = [3], stop = [5], step = [1]} : (tensor<8xf32>, tensor<2xf32>) -> tensor<8xf32>
  "oneflow.update_state"(%1) {op_name = "s"} : (tensor<8xf32>) -> ()
  return
}

// -----

// Its steps are counted on the host, which never waits for the device.
// CHECK-LABEL: func.func @scan(
// CHECK-NOT: tensor.extract %
// CHECK: scf.for
// CHECK: tensor.extract_slice
// CHECK: call @scan.region0(
// CHECK: tensor.insert_slice
func.func @scan(%first: tensor<2xf32>, %xs: tensor<?x2xf32, ["n"]>) -> (tensor<2xf32>, tensor<?x2xf32, ["n"]>) {
  %0:2 = "oneflow.scan"(%first, %xs) ({
  ^bb0(%carry: tensor<2xf32>, %x: tensor<2xf32>):
    %1 = "oneflow.add"(%carry, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
    "oneflow.yield"(%1, %carry) : (tensor<2xf32>, tensor<2xf32>) -> ()
  }) {carried = 1, scanned = 1} : (tensor<2xf32>, tensor<?x2xf32, ["n"]>) -> (tensor<2xf32>, tensor<?x2xf32, ["n"]>)
  return %0#0, %0#1 : tensor<2xf32>, tensor<?x2xf32, ["n"]>
}

// -----

// A branch on a size is taken on the host. It also gives the size in which its sides differ.
// CHECK-LABEL: func.func @compare_sizes(
// CHECK-NOT: tensor.extract %
// CHECK: %[[FLAG:.+]] = arith.cmpi sle
// CHECK-NOT: tensor.extract %
// CHECK: scf.if %{{.+}} -> (index, tensor<?xf32>)
// CHECK: func.func private @compare_sizes.region1(
// CHECK: cf.assert {{.*}}the program needs 4 <= n
func.func @compare_sizes(%x: tensor<?xf32, ["n"]>) -> tensor<?xf32, ["m"]> {
  %short = "oneflow.compare_sizes"() {left = "n", relation = "<=", right = 4} : () -> tensor<i1>
  %0 = "oneflow.cond"(%short, %x) ({
  ^bb0(%a: tensor<?xf32, ["n"]>):
    "oneflow.yield"(%a) : (tensor<?xf32, ["n"]>) -> ()
  }, {
  ^bb0(%a: tensor<?xf32, ["n"]>):
    %1 = "oneflow.narrow"(%a) {dim = 0, start = 0, length = 4} : (tensor<?xf32, ["n"]>) -> tensor<4xf32>
    "oneflow.yield"(%1) : (tensor<4xf32>) -> ()
  }) {defines = ["m"]} : (tensor<i1>, tensor<?xf32, ["n"]>) -> tensor<?xf32, ["m"]>
  return %0 : tensor<?xf32, ["m"]>
}

// -----

// What depends on the size is checked as soon as it is known.
// CHECK-LABEL: func.func @define_size(
// CHECK: tensor.extract
// CHECK: cf.assert {{.*}}is used as a size
// CHECK: cf.assert {{.*}}the program needs k <= 8
// CHECK: tensor.extract_slice {{.*}} to tensor<?xf32>
func.func @define_size(%x: tensor<8xf32>, %count: tensor<i64>) -> tensor<?xf32, ["k"]> {
  "oneflow.define_size"(%count) {name = "k"} : (tensor<i64>) -> ()
  %0 = "oneflow.narrow"(%x) {dim = 0, start = 0, length = "k"} : (tensor<8xf32>) -> tensor<?xf32, ["k"]>
  return %0 : tensor<?xf32, ["k"]>
}

// -----

// CHECK-LABEL: func.func @require(
// CHECK: tensor.extract
// CHECK: cf.assert {{.*}}it must be so
func.func @require(%holds: tensor<i1>) {
  "oneflow.require"(%holds) {reason = "it must be so"} : (tensor<i1>) -> ()
  return
}

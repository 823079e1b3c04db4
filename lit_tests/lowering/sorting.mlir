// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @argmax(
// CHECK: arith.constant 0xFF800000
// CHECK: %[[BEST:.+]]:2 = linalg.generic {{.*}}"parallel", "reduction"
// CHECK: (%[[X:.+]]: f32, %[[SO_FAR:.+]]: f32, %{{.+}}: i64):
// CHECK: arith.cmpf ogt, %[[X]], %[[SO_FAR]]
// CHECK: arith.cmpf une, %[[X]], %[[X]]
// CHECK: linalg.index 1
// CHECK: %[[PLACES:.+]] = util.optimization_barrier %[[BEST]]#1
// CHECK: return %[[PLACES]]
func.func @argmax(%a: tensor<2x3xf32>) -> tensor<2xi64> {
  %0 = "oneflow.argmax"(%a) : (tensor<2x3xf32>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @arg_sort(
// CHECK: %[[LEVELS:.+]] = arith.constant 10 : index
// CHECK: %[[SORTED:.+]]:2 = scf.for {{.*}} to %[[LEVELS]]
// CHECK: scf.for
// CHECK: linalg.generic
// CHECK: arith.xori {{.*}} : index
// CHECK: tensor.extract
// CHECK-NOT: linalg.generic
// CHECK: %[[INDICES:.+]] = util.optimization_barrier %[[SORTED]]#1
// CHECK: return %[[INDICES]]
func.func @arg_sort(%a: tensor<2x1000xf32>) -> tensor<2x1000xi32> {
  %0 = "oneflow.arg_sort"(%a) {direction = "ASCENDING"} : (tensor<2x1000xf32>) -> tensor<2x1000xi32>
  return %0 : tensor<2x1000xi32>
}

// CHECK-LABEL: @arg_sort_of_any_length(
// CHECK: %[[BITS:.+]]:2 = scf.for {{.*}} -> (index, index)
// CHECK: scf.for {{.*}} to %[[BITS]]#1
// CHECK: arith.cmpi sgt
func.func @arg_sort_of_any_length(%a: tensor<?xi32>) -> tensor<?xi32> {
  %0 = "oneflow.arg_sort"(%a) {direction = "DESCENDING"} : (tensor<?xi32>) -> tensor<?xi32>
  return %0 : tensor<?xi32>
}

// Without a row, the loops take no step.
// CHECK-LABEL: @arg_sort_of_any_rows(
// CHECK: %[[HAS_ROWS:.+]] = arith.cmpi sgt, {{.*}} : index
// CHECK: arith.select %[[HAS_ROWS]], {{.*}} : index
// CHECK: scf.for
func.func @arg_sort_of_any_rows(%a: tensor<2x?x1000xf32>) -> tensor<2x?x1000xi32> {
  %0 = "oneflow.arg_sort"(%a) {direction = "ASCENDING"} : (tensor<2x?x1000xf32>) -> tensor<2x?x1000xi32>
  return %0 : tensor<2x?x1000xi32>
}

// CHECK-LABEL: @top_k(
// CHECK: %[[K:.+]] = arith.constant 5 : index
// CHECK: scf.for %[[STEP:.+]] = {{.*}} to %[[K]]
// CHECK: linalg.generic {{.*}}"parallel", "reduction"
// CHECK: tensor.insert_slice {{.*}}[0, %[[STEP]]] [2, 1]
func.func @top_k(%a: tensor<2x1000xf32>) -> tensor<2x5xi64> {
  %0 = "oneflow.top_k"(%a) {k = 5} : (tensor<2x1000xf32>) -> tensor<2x5xi64>
  return %0 : tensor<2x5xi64>
}

// CHECK-LABEL: @top_k_of_many_sorts(
// CHECK: scf.for
// CHECK: scf.for
// CHECK: tensor.extract_slice {{.*}}[0] [500] [1]
func.func @top_k_of_many_sorts(%a: tensor<1000xf32>) -> tensor<500xi64> {
  %0 = "oneflow.top_k"(%a) {k = 500} : (tensor<1000xf32>) -> tensor<500xi64>
  return %0 : tensor<500xi64>
}

// CHECK-LABEL: @in_top_k(
// CHECK: cf.assert {{.*}}target is negative
// CHECK: tensor.extract
// CHECK: "parallel", "reduction"
// CHECK: linalg.yield
// CHECK: %[[K:.+]] = arith.constant 7 : i64
// CHECK: arith.cmpi slt, %{{.+}}, %[[K]]
func.func @in_top_k(%a: tensor<2xi64>, %b: tensor<2x3xf32>) -> tensor<2xi1> {
  %0 = "oneflow.in_top_k"(%a, %b) {k = 7} : (tensor<2xi64>, tensor<2x3xf32>) -> tensor<2xi1>
  return %0 : tensor<2xi1>
}

// CHECK-LABEL: @median(
// CHECK: tensor.collapse_shape
// CHECK: %[[SORTED:.+]]:2 = scf.for
// CHECK: scf.yield
// CHECK: %[[VALUES:.+]] = util.optimization_barrier %[[SORTED]]#0
// CHECK: tensor.extract %[[VALUES]]
func.func @median(%a: tensor<2x3xi32>) -> tensor<i32> {
  %0 = "oneflow.median"(%a) : (tensor<2x3xi32>) -> tensor<i32>
  return %0 : tensor<i32>
}

// CHECK-LABEL: @median_with_indices(
// CHECK: %[[SORTED:.+]]:2 = scf.for
// CHECK: %[[VALUES:.+]] = util.optimization_barrier %[[SORTED]]#0
// CHECK: %[[INDICES:.+]] = util.optimization_barrier %[[SORTED]]#1
// CHECK: "parallel", "reduction"
// CHECK: %[[MIDDLE:.+]] = arith.constant 2 : i64
// CHECK: arith.select %{{.+}}, %{{.+}}, %[[MIDDLE]]
// CHECK: tensor.extract %[[VALUES]]
// CHECK: tensor.extract %[[INDICES]]
func.func @median_with_indices(%a: tensor<2x5xf32>) -> (tensor<2xf32>, tensor<2xi64>) {
  %0, %1 = "oneflow.median_with_indices"(%a) : (tensor<2x5xf32>) -> (tensor<2xf32>, tensor<2xi64>)
  return %0, %1 : tensor<2xf32>, tensor<2xi64>
}

// CHECK-LABEL: @searchsorted(
// CHECK: linalg.generic
// CHECK: %[[STEPS:.+]] = arith.constant 10 : index
// CHECK: scf.for {{.*}} to %[[STEPS]]
// CHECK: %[[ELEMENT:.+]] = tensor.extract
// CHECK: arith.cmpf oge, %[[ELEMENT]]
func.func @searchsorted(%a: tensor<1000xf32>, %b: tensor<2x3xf32>) -> tensor<2x3xi64> {
  %0 = "oneflow.searchsorted"(%a, %b) : (tensor<1000xf32>, tensor<2x3xf32>) -> tensor<2x3xi64>
  return %0 : tensor<2x3xi64>
}

// CHECK-LABEL: @searchsorted_scalar(
// CHECK: arith.constant 2.5
// CHECK: scf.for
// CHECK: %[[ELEMENT:.+]] = tensor.extract
// CHECK: arith.cmpf ogt, %[[ELEMENT]]
// CHECK: arith.trunci {{.*}} to i32
func.func @searchsorted_scalar(%a: tensor<9xf32>) -> tensor<i32> {
  %0 = "oneflow.searchsorted_scalar"(%a) {values = 2.5, right = true, out_int32 = true} : (tensor<9xf32>) -> tensor<i32>
  return %0 : tensor<i32>
}

// CHECK-LABEL: @arg_sort_of_a_scalar(
// CHECK: linalg.generic
// CHECK: %[[INDEX:.+]] = linalg.index 0
// CHECK: %[[INDEX_CAST:.+]] = arith.index_cast %[[INDEX]] : index to i64
// CHECK: arith.trunci %[[INDEX_CAST]] : i64 to i32
func.func @arg_sort_of_a_scalar(%a: tensor<f32>) -> tensor<i32> {
  %0 = "oneflow.arg_sort"(%a) {direction = "ASCENDING"} : (tensor<f32>) -> tensor<i32>
  return %0 : tensor<i32>
}

// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @reduce_sum(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d1, d0, d2){{.*}}(d0){{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32):
// CHECK: arith.addf %[[IN2]], %[[IN]]
func.func @reduce_sum(%a: tensor<2x3x4xf32>) -> tensor<1x3x1xf32> {
  %0 = "oneflow.reduce_sum"(%a) {axis = [0, 2], keepdims = true} : (tensor<2x3x4xf32>) -> tensor<1x3x1xf32>
  return %0 : tensor<1x3x1xf32>
}

// CHECK-LABEL: @long_sum_is_kept_in_float64(
// CHECK: linalg.generic {{.*}}"reduction", "reduction"{{.*}}outs({{.*}}tensor<f64>)
// CHECK: arith.truncf
func.func @long_sum_is_kept_in_float64(%a: tensor<100x200xf32>) -> tensor<f32> {
  %0 = "oneflow.reduce_sum"(%a) {axis = [0, 1]} : (tensor<100x200xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @reduce_sum_like(
// CHECK: linalg.generic {{.*}}(d1, d0){{.*}}"reduction"
// CHECK: arith.addf
// CHECK: tensor.expand_shape {{.*}} into tensor<1x3xf32>
func.func @reduce_sum_like(%a: tensor<2x3xf32>, %b: tensor<1x3xf32>) -> tensor<1x3xf32> {
  %0 = "oneflow.reduce_sum_like"(%a, %b) {axis = [0]} : (tensor<2x3xf32>, tensor<1x3xf32>) -> tensor<1x3xf32>
  return %0 : tensor<1x3xf32>
}

// CHECK-LABEL: @reduce_nansum(
// CHECK: %[[IS_NAN:.+]] = arith.cmpf une, %[[X:.+]], %[[X]]
// CHECK: %[[ZERO:.+]] = arith.constant 0.0
// CHECK: arith.select %[[IS_NAN]], %[[ZERO]], %[[X]]
// CHECK: "reduction"
// CHECK: arith.addf
func.func @reduce_nansum(%a: tensor<2x3xf32>) -> tensor<2xf32> {
  %0 = "oneflow.reduce_nansum"(%a) {axis = [1]} : (tensor<2x3xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @reduce_prod(
// CHECK: %[[ONE:.+]] = arith.constant 1.0
// CHECK: linalg.fill ins(%[[ONE]] :
// CHECK: "reduction"
// CHECK: arith.mulf
func.func @reduce_prod(%a: tensor<2x3xf32>) -> tensor<2xf32> {
  %0 = "oneflow.reduce_prod"(%a) {axis = [1]} : (tensor<2x3xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @reduce_max(
// CHECK: %[[LOWEST:.+]] = arith.constant -3.40282347E+38
// CHECK: linalg.fill ins(%[[LOWEST]] :
// CHECK: "reduction"
// CHECK: arith.maximumf
func.func @reduce_max(%a: tensor<2x3xf32>) -> tensor<2xf32> {
  %0 = "oneflow.reduce_max"(%a) {axis = [1]} : (tensor<2x3xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// CHECK-LABEL: @reduce_min(
// CHECK: %[[HIGHEST:.+]] = arith.constant -1 : i8
// CHECK: linalg.fill ins(%[[HIGHEST]] :
// CHECK: "reduction"
// CHECK: arith.minui
func.func @reduce_min(%a: tensor<2x3xui8>) -> tensor<2xui8> {
  %0 = "oneflow.reduce_min"(%a) {axis = [1]} : (tensor<2x3xui8>) -> tensor<2xui8>
  return %0 : tensor<2xui8>
}

// CHECK-LABEL: @reduce_any(
// CHECK: arith.cmpf une
// CHECK: arith.constant false
// CHECK: "reduction"
// CHECK: arith.ori
func.func @reduce_any(%a: tensor<2x3xf32>) -> tensor<2xi1> {
  %0 = "oneflow.reduce_any"(%a) {axis = [1]} : (tensor<2x3xf32>) -> tensor<2xi1>
  return %0 : tensor<2xi1>
}

// CHECK-LABEL: @reduce_all(
// CHECK: arith.constant true
// CHECK: "reduction"
// CHECK: arith.andi
func.func @reduce_all(%a: tensor<2x3xi1>) -> tensor<2xi1> {
  %0 = "oneflow.reduce_all"(%a) {axis = [1]} : (tensor<2x3xi1>) -> tensor<2xi1>
  return %0 : tensor<2xi1>
}

// CHECK-LABEL: @reduce_max_device_stage(
// CHECK: arith.maximumf
// CHECK: arith.cmpf oeq
// CHECK: "reduction"
// CHECK: arith.addi
func.func @reduce_max_device_stage(%a: tensor<2x3xf32>) -> (tensor<2x1xf32>, tensor<2x3xi1>, tensor<2x1xi32>) {
  %0, %1, %2 = "oneflow.reduce_max_device_stage"(%a) {axis = [1]} : (tensor<2x3xf32>) -> (tensor<2x1xf32>, tensor<2x3xi1>, tensor<2x1xi32>)
  return %0, %1, %2 : tensor<2x1xf32>, tensor<2x3xi1>, tensor<2x1xi32>
}

// CHECK-LABEL: @reduce_min_device_stage(
// CHECK: arith.minimumf
// CHECK: arith.cmpf oeq
// CHECK: "reduction"
// CHECK: arith.addi
func.func @reduce_min_device_stage(%a: tensor<2x3xf32>) -> (tensor<2x1xf32>, tensor<2x3xi1>, tensor<2x1xi32>) {
  %0, %1, %2 = "oneflow.reduce_min_device_stage"(%a) {axis = [1]} : (tensor<2x3xf32>) -> (tensor<2x1xf32>, tensor<2x3xi1>, tensor<2x1xi32>)
  return %0, %1, %2 : tensor<2x1xf32>, tensor<2x3xi1>, tensor<2x1xi32>
}

// CHECK-LABEL: @reduce_max_global_stage(
// CHECK: arith.maximumf
// CHECK: arith.cmpf oeq
// CHECK-NOT: arith.addi
// CHECK: return
func.func @reduce_max_global_stage(%a: tensor<2x3xf32>, %b: tensor<2x3xi32>) -> (tensor<2xf32>, tensor<2x3xi1>) {
  %0, %1 = "oneflow.reduce_max_global_stage"(%a, %b) {axis = [1]} : (tensor<2x3xf32>, tensor<2x3xi32>) -> (tensor<2xf32>, tensor<2x3xi1>)
  return %0, %1 : tensor<2xf32>, tensor<2x3xi1>
}

// CHECK-LABEL: @reduce_min_global_stage(
// CHECK: arith.minimumf
// CHECK: arith.cmpf oeq
// CHECK-NOT: arith.addi
// CHECK: return
func.func @reduce_min_global_stage(%a: tensor<2x3xf32>, %b: tensor<2x3xi32>) -> (tensor<2xf32>, tensor<2x3xi1>) {
  %0, %1 = "oneflow.reduce_min_global_stage"(%a, %b) {axis = [1]} : (tensor<2x3xf32>, tensor<2x3xi32>) -> (tensor<2xf32>, tensor<2x3xi1>)
  return %0, %1 : tensor<2xf32>, tensor<2x3xi1>
}

// CHECK-LABEL: @sqrt_square_sum(
// CHECK: arith.mulf %[[X:.+]], %[[X]]
// CHECK: "reduction", "reduction"
// CHECK: math.sqrt
func.func @sqrt_square_sum(%a: tensor<2x3xf32>) -> tensor<f32> {
  %0 = "oneflow.sqrt_square_sum"(%a) : (tensor<2x3xf32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @var(
// CHECK: "reduction"
// CHECK: arith.extf {{.*}} f32 to f64
// CHECK: %[[COUNT:.+]] = arith.constant 3.000000e+00 : f64
// CHECK: arith.divf %{{.+}}, %[[COUNT]]
// CHECK: "reduction"
// CHECK: %[[DEVIATION:.+]] = arith.subf
// CHECK: arith.mulf %[[DEVIATION]], %[[DEVIATION]] : f64
// CHECK: %[[DEGREES:.+]] = arith.constant 2.000000e+00 : f64
// CHECK: arith.divf %{{.+}}, %[[DEGREES]]
// CHECK: arith.truncf
func.func @var(%a: tensor<2x3xf32>) -> tensor<2xf32> {
  %0 = "oneflow.var"(%a) {dim = [1]} : (tensor<2x3xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @batch_norm(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 1.250000e-01 : f32
// CHECK: %[[ADDF:.+]] = arith.addf %[[IN]], %[[CONSTANT]]
// CHECK: %[[SQRT:.+]] = math.sqrt %[[ADDF]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: arith.divf %[[CONSTANT2]], %[[SQRT]]
// CHECK: linalg.generic {{.*}}(d0, d1, d2){{.*}}(d1){{.*}}(d1){{.*}}(d1){{.*}}(d1){{.*}}(d0, d1, d2)
// CHECK: (%[[IN3:.+]]: f32, %[[IN4:.+]]: f32, %[[IN5:.+]]: f32, %[[IN6:.+]]: f32, %[[IN7:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[SUBF:.+]] = arith.subf %[[IN3]], %[[IN4]]
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN5]], %[[IN6]]
// CHECK: %[[MULF2:.+]] = arith.mulf %[[SUBF]], %[[MULF]]
// CHECK: arith.addf %[[MULF2]], %[[IN7]]
func.func @batch_norm(%a: tensor<2x4x3xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>, %d: tensor<4xf32>, %e: tensor<4xf32>) -> tensor<2x4x3xf32> {
  %0 = "oneflow.normalization"(%a, %b, %c, %d, %e) {axis = 1, epsilon = 0.125} : (tensor<2x4x3xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<2x4x3xf32>
  return %0 : tensor<2x4x3xf32>
}

// CHECK-LABEL: @batch_norm_with_batch_statistics(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d1, d0){{.*}}(d0){{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32):
// CHECK: arith.addf %[[IN2]], %[[IN]]
// CHECK: linalg.generic
// CHECK: (%[[IN3:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT2:.+]] = arith.constant 2.000000e+00 : f32
// CHECK: arith.divf %[[IN3]], %[[CONSTANT2]]
// CHECK: linalg.generic {{.*}}(d0, d1){{.*}}(d1){{.*}}(d0, d1)
// CHECK: (%[[IN5:.+]]: f32, %[[IN6:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[SUBF:.+]] = arith.subf %[[IN5]], %[[IN6]]
// CHECK: %[[SUBF2:.+]] = arith.subf %[[IN5]], %[[IN6]]
// CHECK: arith.mulf %[[SUBF]], %[[SUBF2]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT3]] : f32)
// CHECK: linalg.generic {{.*}}(d1, d0){{.*}}(d0){{.*}}"reduction"
// CHECK: (%[[IN8:.+]]: f32, %[[IN9:.+]]: f32):
// CHECK: %[[TERM:.+]] = arith.addf %[[IN8]], %{{.+}}
// CHECK: arith.addf %[[IN9]], %[[TERM]]
// CHECK: linalg.generic
// CHECK: (%[[IN10:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT4:.+]] = arith.constant 2.000000e+00 : f32
// CHECK: arith.divf %[[IN10]], %[[CONSTANT4]]
// CHECK: linalg.generic
// CHECK: (%[[IN12:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT5:.+]] = arith.constant 1.250000e-01 : f32
// CHECK: %[[ADDF3:.+]] = arith.addf %[[IN12]], %[[CONSTANT5]]
// CHECK: %[[SQRT:.+]] = math.sqrt %[[ADDF3]]
// CHECK: %[[CONSTANT6:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: arith.divf %[[CONSTANT6]], %[[SQRT]]
// CHECK: linalg.generic {{.*}}(d0, d1){{.*}}(d1){{.*}}(d1){{.*}}(d1){{.*}}(d1){{.*}}(d0, d1)
// CHECK: (%[[IN14:.+]]: f32, %[[IN15:.+]]: f32, %[[IN16:.+]]: f32, %[[IN17:.+]]: f32, %[[IN18:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[SUBF3:.+]] = arith.subf %[[IN14]], %[[IN15]]
// CHECK: %[[MULF2:.+]] = arith.mulf %[[IN16]], %[[IN17]]
// CHECK: %[[MULF3:.+]] = arith.mulf %[[SUBF3]], %[[MULF2]]
// CHECK: arith.addf %[[MULF3]], %[[IN18]]
func.func @batch_norm_with_batch_statistics(%a: tensor<2x4xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>) -> tensor<2x4xf32> {
  %0 = "oneflow.normalization"(%a, %b, %c) {axis = 1, epsilon = 0.125, training = true} : (tensor<2x4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @normalization_add_relu(
// CHECK: "reduction"
// CHECK: math.sqrt
// CHECK: linalg.generic {{.*}}ins(%{{.+}}, %arg1 :
// CHECK: arith.addf
// CHECK: %[[ZERO:.+]] = arith.constant 0.0
// CHECK: arith.maximumf %{{.+}}, %[[ZERO]]
func.func @normalization_add_relu(%a: tensor<2x3xf32>, %b: tensor<2x3xf32>, %c: tensor<3xf32>, %d: tensor<3xf32>) -> tensor<2x3xf32> {
  %0, %1 = "oneflow.normalization_add_relu"(%a, %b, %c, %d) {axis = 1, epsilon = 0.125, training = true} : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>) -> (tensor<2x3xf32>, tensor<1xi32>)
  return %0 : tensor<2x3xf32>
}

// CHECK-LABEL: @l2_normalize(
// CHECK: arith.mulf %[[X:.+]], %[[X]]
// CHECK: "parallel", "reduction"
// CHECK: %[[EPSILON:.+]] = arith.constant 1.250000e-01
// CHECK: %[[FLOORED:.+]] = arith.maximumf %{{.+}}, %[[EPSILON]]
// CHECK: math.sqrt %[[FLOORED]]
// CHECK: arith.divf
func.func @l2_normalize(%a: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x1xf32>) {
  %0, %1 = "oneflow.l2_normalize"(%a) {axis = 1, epsilon = 0.125} : (tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x1xf32>)
  return %0, %1 : tensor<2x3xf32>, tensor<2x1xf32>
}

// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @relu(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf ole, %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: arith.select %[[CMPF]], %[[CONSTANT2]], %[[IN]]
func.func @relu(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.relu"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @leaky_relu(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf ogt, %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 2.500000e-01 : f32
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[CONSTANT2]]
// CHECK: arith.select %[[CMPF]], %[[IN]], %[[MULF]]
func.func @leaky_relu(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.leaky_relu"(%a) {alpha = 0.25} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @hardtanh(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant -1.000000e+00 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf ole, %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 6.000000e+00 : f32
// CHECK: %[[CMPF2:.+]] = arith.cmpf oge, %[[IN]], %[[CONSTANT2]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant 6.000000e+00 : f32
// CHECK: %[[SELECT:.+]] = arith.select %[[CMPF2]], %[[CONSTANT3]], %[[IN]]
// CHECK: %[[CONSTANT4:.+]] = arith.constant -1.000000e+00 : f32
// CHECK: arith.select %[[CMPF]], %[[CONSTANT4]], %[[SELECT]]
func.func @hardtanh(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.hardtanh"(%a) {min_val = -1.0, max_val = 6.0} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @sigmoid(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[NEGF:.+]] = arith.negf %[[IN]]
// CHECK: %[[EXP:.+]] = math.exp %[[NEGF]]
// CHECK: %[[CONSTANT:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: %[[ADDF:.+]] = arith.addf %[[EXP]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: arith.divf %[[CONSTANT2]], %[[ADDF]]
func.func @sigmoid(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.sigmoid"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @silu(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[NEGF:.+]] = arith.negf %[[IN]]
// CHECK: %[[EXP:.+]] = math.exp %[[NEGF]]
// CHECK: %[[CONSTANT:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: %[[ADDF:.+]] = arith.addf %[[EXP]], %[[CONSTANT]]
// CHECK: arith.divf %[[IN]], %[[ADDF]]
func.func @silu(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.silu"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @tanh(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: math.tanh %[[IN]]
func.func @tanh(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.tanh"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @gelu(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 0.707106769 : f32
// CHECK: %[[MULF2:.+]] = arith.mulf %[[IN]], %[[CONSTANT2]]
// CHECK: %[[ERF:.+]] = math.erf %[[MULF2]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: %[[ADDF:.+]] = arith.addf %[[ERF]], %[[CONSTANT3]]
// CHECK: arith.mulf %[[MULF]], %[[ADDF]]
func.func @gelu(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.gelu"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @softmax(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0xFF800000 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1){{.*}}(d0){{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32):
// CHECK: arith.maximumf %[[IN2]], %[[IN]]
// CHECK: linalg.generic {{.*}}(d0, d1){{.*}}(d0){{.*}}(d0, d1)
// CHECK: (%[[IN3:.+]]: f32, %[[IN4:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.subf %[[IN3]], %[[IN4]]
// CHECK: linalg.generic
// CHECK: (%[[IN6:.+]]: f32, %{{.+}}: f32):
// CHECK: math.exp %[[IN6]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT2]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1){{.*}}(d0){{.*}}"reduction"
// CHECK: (%[[IN8:.+]]: f32, %[[IN9:.+]]: f32):
// CHECK: arith.addf %[[IN9]], %[[IN8]]
// CHECK: linalg.generic {{.*}}(d0, d1){{.*}}(d0){{.*}}(d0, d1)
// CHECK: (%[[IN10:.+]]: f32, %[[IN11:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.divf %[[IN10]], %[[IN11]]
func.func @softmax(%a: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %0 = "oneflow.softmax"(%a) : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @log_softmax(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0xFF800000 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1){{.*}}(d0){{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32):
// CHECK: arith.maximumf %[[IN2]], %[[IN]]
// CHECK: linalg.generic {{.*}}(d0, d1){{.*}}(d0){{.*}}(d0, d1)
// CHECK: (%[[IN3:.+]]: f32, %[[IN4:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.subf %[[IN3]], %[[IN4]]
// CHECK: linalg.generic
// CHECK: (%[[IN6:.+]]: f32, %{{.+}}: f32):
// CHECK: math.exp %[[IN6]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT2]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1){{.*}}(d0){{.*}}"reduction"
// CHECK: (%[[IN8:.+]]: f32, %[[IN9:.+]]: f32):
// CHECK: arith.addf %[[IN9]], %[[IN8]]
// CHECK: linalg.generic
// CHECK: (%[[IN10:.+]]: f32, %{{.+}}: f32):
// CHECK: math.log %[[IN10]]
// CHECK: linalg.generic {{.*}}(d0, d1){{.*}}(d0){{.*}}(d0, d1)
// CHECK: (%[[IN12:.+]]: f32, %[[IN13:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.subf %[[IN12]], %[[IN13]]
func.func @log_softmax(%a: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %0 = "oneflow.log_softmax"(%a) : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

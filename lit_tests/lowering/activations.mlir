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
// CHECK: %[[ABSF:.+]] = math.absf %[[IN]]
// CHECK: arith.negf %[[ABSF]]
// CHECK: math.exp
// CHECK: arith.cmpf olt, %[[IN]]
// CHECK: %[[TOP:.+]] = arith.select %{{.+}}, %[[TAIL:.+]], %
// CHECK: %[[BOTTOM:.+]] = arith.addf %[[TAIL]]
// CHECK: arith.divf %[[TOP]], %[[BOTTOM]]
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
// CHECK: %[[NORMAL:.+]] = arith.select %{{[0-9]+}}, %{{[0-9]+}}, %[[IN10]]
// CHECK: math.log %[[NORMAL]]
// CHECK: linalg.generic {{.*}}(d0, d1){{.*}}(d0){{.*}}(d0, d1)
// CHECK: (%[[IN12:.+]]: f32, %[[IN13:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.subf %[[IN12]], %[[IN13]]
func.func @log_softmax(%a: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %0 = "oneflow.log_softmax"(%a) : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @hardsigmoid(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant -3.000000e+00 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf ole, %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 3.000000e+00 : f32
// CHECK: %[[CMPF2:.+]] = arith.cmpf oge, %[[IN]], %[[CONSTANT2]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant 6.000000e+00 : f32
// CHECK: %[[DIVF:.+]] = arith.divf %[[IN]], %[[CONSTANT3]]
// CHECK: %[[CONSTANT4:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: %[[ADDF:.+]] = arith.addf %[[DIVF]], %[[CONSTANT4]]
// CHECK: %[[CONSTANT5:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: %[[SELECT:.+]] = arith.select %[[CMPF2]], %[[CONSTANT5]], %[[ADDF]]
// CHECK: %[[CONSTANT6:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: arith.select %[[CMPF]], %[[CONSTANT6]], %[[SELECT]]
func.func @hardsigmoid(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.hardsigmoid"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @hardswish(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant -3.000000e+00 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf ole, %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 3.000000e+00 : f32
// CHECK: %[[CMPF2:.+]] = arith.cmpf oge, %[[IN]], %[[CONSTANT2]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant 3.000000e+00 : f32
// CHECK: %[[ADDF:.+]] = arith.addf %[[IN]], %[[CONSTANT3]]
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[ADDF]]
// CHECK: %[[CONSTANT4:.+]] = arith.constant 6.000000e+00 : f32
// CHECK: %[[DIVF:.+]] = arith.divf %[[MULF]], %[[CONSTANT4]]
// CHECK: %[[SELECT:.+]] = arith.select %[[CMPF2]], %[[IN]], %[[DIVF]]
// CHECK: %[[CONSTANT5:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: arith.select %[[CMPF]], %[[CONSTANT5]], %[[SELECT]]
func.func @hardswish(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.hardswish"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @softsign(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[ABSF:.+]] = math.absf %[[IN]]
// CHECK: %[[CONSTANT:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: %[[ADDF:.+]] = arith.addf %[[ABSF]], %[[CONSTANT]]
// CHECK: arith.divf %[[IN]], %[[ADDF]]
func.func @softsign(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.softsign"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @log_sigmoid(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[MINIMUMF:.+]] = arith.minimumf %[[IN]], %[[CONSTANT]]
// CHECK: %[[ABSF:.+]] = math.absf %[[IN]]
// CHECK: %[[NEGF:.+]] = arith.negf %[[ABSF]]
// CHECK: math.exp
// CHECK: %[[LOG1P:.+]] = math.log1p
// CHECK: arith.subf %[[MINIMUMF]], %[[LOG1P]]
func.func @log_sigmoid(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.log_sigmoid"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @quick_gelu(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 1.702000e+00 : f32
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[CONSTANT]]
// CHECK: %[[NEGF:.+]] = arith.negf %[[MULF]]
// CHECK: %[[EXP:.+]] = math.exp %[[NEGF]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: %[[ADDF:.+]] = arith.addf %[[EXP]], %[[CONSTANT2]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: %[[DIVF:.+]] = arith.divf %[[CONSTANT3]], %[[ADDF]]
// CHECK: arith.mulf %[[IN]], %[[DIVF]]
func.func @quick_gelu(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.quick_gelu"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @fast_gelu(
// CHECK: arith.constant {{0.04471[0-9]*|4.471[0-9]*e-02}} : f32
// CHECK: arith.constant 0.79788{{[0-9]*}} : f32
// CHECK: math.tanh
func.func @fast_gelu(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.fast_gelu"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @selu(
// CHECK: math.expm1
// CHECK: arith.constant 1.67326{{[0-9]*}}
// CHECK: arith.select
// CHECK: arith.constant 1.0507{{[0-9]*}}
func.func @selu(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.selu"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @mish(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 2.000000e+01 : f32
// CHECK: %[[MINIMUMF:.+]] = arith.minimumf %[[IN]], %[[CONSTANT]]
// CHECK: %[[EXP:.+]] = math.exp %[[MINIMUMF]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 2.000000e+00 : f32
// CHECK: %[[ADDF:.+]] = arith.addf %[[EXP]], %[[CONSTANT2]]
// CHECK: %[[MULF:.+]] = arith.mulf %[[EXP]], %[[ADDF]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant 2.000000e+00 : f32
// CHECK: %[[ADDF2:.+]] = arith.addf %[[MULF]], %[[CONSTANT3]]
// CHECK: %[[DIVF:.+]] = arith.divf %[[MULF]], %[[ADDF2]]
// CHECK: arith.mulf %[[IN]], %[[DIVF]]
func.func @mish(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.mish"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @elu(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf ogt, %[[IN]], %[[CONSTANT]]
// CHECK: %[[EXPM1:.+]] = math.expm1 %[[IN]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: %[[MULF:.+]] = arith.mulf %[[EXPM1]], %[[CONSTANT2]]
// CHECK: arith.select %[[CMPF]], %[[IN]], %[[MULF]]
func.func @elu(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.elu"(%a) {alpha = 0.5} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @celu(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf ogt, %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: %[[DIVF:.+]] = arith.divf %[[IN]], %[[CONSTANT2]]
// CHECK: %[[EXPM1:.+]] = math.expm1 %[[DIVF]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: %[[MULF:.+]] = arith.mulf %[[EXPM1]], %[[CONSTANT3]]
// CHECK: arith.select %[[CMPF]], %[[IN]], %[[MULF]]
func.func @celu(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.celu"(%a) {alpha = 0.5} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @softshrink(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[ABSF:.+]] = math.absf %[[IN]]
// CHECK: %[[CONSTANT:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf ole, %[[ABSF]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: %[[CMPF2:.+]] = arith.cmpf ogt, %[[IN]], %[[CONSTANT2]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: %[[SUBF:.+]] = arith.subf %[[IN]], %[[CONSTANT3]]
// CHECK: %[[CONSTANT4:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: %[[ADDF:.+]] = arith.addf %[[IN]], %[[CONSTANT4]]
// CHECK: %[[SELECT:.+]] = arith.select %[[CMPF2]], %[[SUBF]], %[[ADDF]]
// CHECK: %[[CONSTANT5:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: arith.select %[[CMPF]], %[[CONSTANT5]], %[[SELECT]]
func.func @softshrink(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.softshrink"(%a) {alpha = 0.5} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @hardshrink(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[ABSF:.+]] = math.absf %[[IN]]
// CHECK: %[[CONSTANT:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf ole, %[[ABSF]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: arith.select %[[CMPF]], %[[CONSTANT2]], %[[IN]]
func.func @hardshrink(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.hardshrink"(%a) {lambd = 0.5} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @threshold(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf ole, %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 7.000000e+00 : f32
// CHECK: arith.select %[[CMPF]], %[[CONSTANT2]], %[[IN]]
func.func @threshold(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.threshold"(%a) {threshold_val = 0.5, value = 7.0} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @softplus(
// CHECK: arith.constant 2.000000e+00
// CHECK: arith.constant 9.000000e+00
// CHECK: arith.cmpf ogt
// CHECK: math.exp
// CHECK: math.log1p
// CHECK: arith.divf
// CHECK: arith.select
func.func @softplus(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.softplus"(%a) {beta = 2.0, threshold = 9.0} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @prelu(
// CHECK: linalg.generic {{.*}}(d0, d1, d2){{.*}}(d1){{.*}}(d0, d1, d2)
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf ogt, %[[IN]], %[[CONSTANT]]
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[IN2]]
// CHECK: arith.select %[[CMPF]], %[[IN]], %[[MULF]]
func.func @prelu(%a: tensor<2x3x4xf32>, %b: tensor<3xf32>) -> tensor<2x3x4xf32> {
  %0 = "oneflow.prelu"(%a, %b) : (tensor<2x3x4xf32>, tensor<3xf32>) -> tensor<2x3x4xf32>
  return %0 : tensor<2x3x4xf32>
}

// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @add_n(
// CHECK: %[[FIRST:.+]] = linalg.generic {{.*}} ins(%arg0, %arg1 :
// CHECK: arith.addf
// CHECK: linalg.generic {{.*}} ins(%[[FIRST]], %arg2 :
// CHECK: arith.addf
func.func @add_n(%a: tensor<4xf32>, %b: tensor<4xf32>, %c: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.add_n"(%a, %b, %c) : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @add_n_saturates_i8(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i8, %[[IN2:.+]]: i8, %{{.+}}: i8):
// CHECK: %[[SITOFP:.+]] = arith.sitofp %[[IN]] : i8 to f32
// CHECK: %[[SITOFP2:.+]] = arith.sitofp %[[IN2]] : i8 to f32
// CHECK: %[[ADDF:.+]] = arith.addf %[[SITOFP]], %[[SITOFP2]]
// CHECK: %[[CONSTANT:.+]] = arith.constant -1.280000e+02 : f32
// CHECK: %[[MAXIMUMF:.+]] = arith.maximumf %[[ADDF]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 1.270000e+02 : f32
// CHECK: %[[MINIMUMF:.+]] = arith.minimumf %[[MAXIMUMF]], %[[CONSTANT2]]
// CHECK: %[[FPTOSI:.+]] = arith.fptosi %[[MINIMUMF]] : f32 to i32
// CHECK: arith.trunci %[[FPTOSI]] : i32 to i8
func.func @add_n_saturates_i8(%a: tensor<4xi8>, %b: tensor<4xi8>) -> tensor<4xi8> {
  %0 = "oneflow.add_n"(%a, %b) : (tensor<4xi8>, tensor<4xi8>) -> tensor<4xi8>
  return %0 : tensor<4xi8>
}

// CHECK-LABEL: @add_n_saturates_ui8(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i8, %[[IN2:.+]]: i8, %{{.+}}: i8):
// CHECK: %[[UITOFP:.+]] = arith.uitofp %[[IN]] : i8 to f32
// CHECK: %[[UITOFP2:.+]] = arith.uitofp %[[IN2]] : i8 to f32
// CHECK: %[[ADDF:.+]] = arith.addf %[[UITOFP]], %[[UITOFP2]]
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[MAXIMUMF:.+]] = arith.maximumf %[[ADDF]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 2.550000e+02 : f32
// CHECK: %[[MINIMUMF:.+]] = arith.minimumf %[[MAXIMUMF]], %[[CONSTANT2]]
// CHECK: %[[FPTOSI:.+]] = arith.fptosi %[[MINIMUMF]] : f32 to i32
// CHECK: arith.trunci %[[FPTOSI]] : i32 to i8
func.func @add_n_saturates_ui8(%a: tensor<4xui8>, %b: tensor<4xui8>) -> tensor<4xui8> {
  %0 = "oneflow.add_n"(%a, %b) : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xui8>
  return %0 : tensor<4xui8>
}

// CHECK-LABEL: @add_n_saturates_i32(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i32, %[[IN2:.+]]: i32, %{{.+}}: i32):
// CHECK: %[[SITOFP:.+]] = arith.sitofp %[[IN]] : i32 to f32
// CHECK: %[[SITOFP2:.+]] = arith.sitofp %[[IN2]] : i32 to f32
// CHECK: %[[ADDF:.+]] = arith.addf %[[SITOFP]], %[[SITOFP2]]
// CHECK: %[[CONSTANT:.+]] = arith.constant -2.14748365E+9 : f32
// CHECK: %[[MAXIMUMF:.+]] = arith.maximumf %[[ADDF]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 2.14748352E+9 : f32
// CHECK: %[[MINIMUMF:.+]] = arith.minimumf %[[MAXIMUMF]], %[[CONSTANT2]]
// CHECK: arith.fptosi %[[MINIMUMF]] : f32 to i32
func.func @add_n_saturates_i32(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  %0 = "oneflow.add_n"(%a, %b) : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: @bias_add(
// CHECK: linalg.generic {{.*}}(d0, d1, d2){{.*}}(d1){{.*}}(d0, d1, d2)
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.addf %[[IN]], %[[IN2]]
func.func @bias_add(%a: tensor<2x3x4xf32>, %b: tensor<3xf32>) -> tensor<2x3x4xf32> {
  %0 = "oneflow.bias_add"(%a, %b) {axis = 1} : (tensor<2x3x4xf32>, tensor<3xf32>) -> tensor<2x3x4xf32>
  return %0 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @broadcast_add(
// CHECK: linalg.generic {{.*}}(d0){{.*}}(d1){{.*}}(d0, d1)
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.addf %[[IN]], %[[IN2]]
func.func @broadcast_add(%a: tensor<2x1xf32>, %b: tensor<4xf32>) -> tensor<2x4xf32> {
  %0 = "oneflow.broadcast_add"(%a, %b) : (tensor<2x1xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @broadcast_sub(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i64, %[[IN2:.+]]: i64, %{{.+}}: i64):
// CHECK: arith.subi %[[IN]], %[[IN2]]
func.func @broadcast_sub(%a: tensor<4xi64>, %b: tensor<4xi64>) -> tensor<4xi64> {
  %0 = "oneflow.broadcast_sub"(%a, %b) : (tensor<4xi64>, tensor<4xi64>) -> tensor<4xi64>
  return %0 : tensor<4xi64>
}

// CHECK-LABEL: @broadcast_mul_in_float16(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f16, %[[IN2:.+]]: f16, %{{.+}}: f16):
// CHECK: %[[EXTF:.+]] = arith.extf %[[IN]] : f16 to f32
// CHECK: %[[EXTF2:.+]] = arith.extf %[[IN2]] : f16 to f32
// CHECK: %[[MULF:.+]] = arith.mulf %[[EXTF]], %[[EXTF2]]
// CHECK: arith.truncf %[[MULF]] : f32 to f16
func.func @broadcast_mul_in_float16(%a: tensor<4xf16>, %b: tensor<4xf16>) -> tensor<4xf16> {
  %0 = "oneflow.broadcast_mul"(%a, %b) : (tensor<4xf16>, tensor<4xf16>) -> tensor<4xf16>
  return %0 : tensor<4xf16>
}

// CHECK-LABEL: @scalar_add(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 3.000000e+00 : f32
// CHECK: arith.addf %[[IN]], %[[CONSTANT]]
func.func @scalar_add(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.scalar_add"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @scalar_mul(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: arith.mulf %[[IN]], %[[CONSTANT]]
func.func @scalar_mul(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.scalar_mul"(%a) {has_float_operand = true, float_operand = 0.5} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @cast_unsigned_to_float(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i8, %{{.+}}: f32):
// CHECK: arith.uitofp %[[IN]] : i8 to f32
func.func @cast_unsigned_to_float(%a: tensor<4xui8>) -> tensor<4xf32> {
  %0 = "oneflow.cast"(%a) {dtype = f32} : (tensor<4xui8>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @cast_float_to_bool(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: i8):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf une, %[[IN]], %[[CONSTANT]]
// CHECK: arith.extui %[[CMPF]] : i1 to i8
func.func @cast_float_to_bool(%a: tensor<4xf32>) -> tensor<4xi1> {
  %0 = "oneflow.cast"(%a) {dtype = i1} : (tensor<4xf32>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @broadcast_sub_saturates_bool(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i8, %[[IN2:.+]]: i8, %{{.+}}: i8):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0 : i8
// CHECK: %[[CMPI:.+]] = arith.cmpi ne, %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 0 : i8
// CHECK: %[[CMPI2:.+]] = arith.cmpi ne, %[[IN2]], %[[CONSTANT2]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant true
// CHECK: %[[XORI:.+]] = arith.xori %[[CMPI2]], %[[CONSTANT3]]
// CHECK: %[[ANDI:.+]] = arith.andi %[[CMPI]], %[[XORI]]
// CHECK: arith.extui %[[ANDI]] : i1 to i8
func.func @broadcast_sub_saturates_bool(%a: tensor<4xi1>, %b: tensor<4xi1>) -> tensor<4xi1> {
  %0 = "oneflow.broadcast_sub"(%a, %b) : (tensor<4xi1>, tensor<4xi1>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @fused_weighted_sum(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 5.000000e-01 : f32
// CHECK: %[[MULF:.+]] = arith.mulf %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 2.000000e+00 : f32
// CHECK: %[[MULF2:.+]] = arith.mulf %[[IN2]], %[[CONSTANT2]]
// CHECK: %[[ADDF:.+]] = arith.addf %[[MULF]], %[[MULF2]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant 3.000000e+00 : f32
// CHECK: arith.mulf %[[ADDF]], %[[CONSTANT3]]
func.func @fused_weighted_sum(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.fused_weighted_sum"(%a, %b) {weights = [0.5, 2.0], alpha = 3.0} : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @negative(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.negf %[[IN]]
func.func @negative(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.negative"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @abs(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: math.absf %[[IN]]
func.func @abs(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.abs"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @abs_signed(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i32, %{{.+}}: i32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0 : i32
// CHECK: %[[SUBI:.+]] = arith.subi %[[CONSTANT]], %[[IN]]
// CHECK: arith.maxsi %[[IN]], %[[SUBI]]
func.func @abs_signed(%a: tensor<4xi32>) -> tensor<4xi32> {
  %0 = "oneflow.abs"(%a) : (tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: @sign(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf ogt, %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[CMPF2:.+]] = arith.cmpf olt, %[[IN]], %[[CONSTANT2]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[CONSTANT4:.+]] = arith.constant -1.000000e+00 : f32
// CHECK: %[[SELECT:.+]] = arith.select %[[CMPF2]], %[[CONSTANT4]], %[[CONSTANT3]]
// CHECK: %[[CONSTANT5:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: arith.select %[[CMPF]], %[[CONSTANT5]], %[[SELECT]]
func.func @sign(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.sign"(%a) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @elementwise_maximum(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.maximumf %[[IN]], %[[IN2]]
func.func @elementwise_maximum(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.elementwise_maximum"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @elementwise_minimum(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i8, %[[IN2:.+]]: i8, %{{.+}}: i8):
// CHECK: arith.minui %[[IN]], %[[IN2]]
func.func @elementwise_minimum(%a: tensor<4xui8>, %b: tensor<4xui8>) -> tensor<4xui8> {
  %0 = "oneflow.elementwise_minimum"(%a, %b) : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xui8>
  return %0 : tensor<4xui8>
}

// CHECK-LABEL: @broadcast_maximum(
// CHECK: linalg.generic {{.*}}(d0){{.*}}(d1){{.*}}(d0, d1)
// CHECK: (%[[IN:.+]]: i32, %[[IN2:.+]]: i32, %{{.+}}: i32):
// CHECK: arith.maxsi %[[IN]], %[[IN2]]
func.func @broadcast_maximum(%a: tensor<2x1xi32>, %b: tensor<4xi32>) -> tensor<2x4xi32> {
  %0 = "oneflow.broadcast_maximum"(%a, %b) : (tensor<2x1xi32>, tensor<4xi32>) -> tensor<2x4xi32>
  return %0 : tensor<2x4xi32>
}

// CHECK-LABEL: @broadcast_minimum(
// CHECK: linalg.generic {{.*}}(d0){{.*}}(d1){{.*}}(d0, d1)
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.minimumf %[[IN]], %[[IN2]]
func.func @broadcast_minimum(%a: tensor<2x1xf32>, %b: tensor<4xf32>) -> tensor<2x4xf32> {
  %0 = "oneflow.broadcast_minimum"(%a, %b) : (tensor<2x1xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}

// CHECK-LABEL: @clip_by_scalar(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant -1.500000e+00 : f32
// CHECK: %[[MAXIMUMF:.+]] = arith.maximumf %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant 2.500000e+00 : f32
// CHECK: arith.minimumf %[[MAXIMUMF]], %[[CONSTANT2]]
func.func @clip_by_scalar(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.clip_by_scalar"(%a) {floating_min = -1.5, floating_max = 2.5} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @clip_by_scalar_min(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i32, %{{.+}}: i32):
// CHECK: %[[CONSTANT:.+]] = arith.constant -3 : i32
// CHECK: arith.maxsi %[[IN]], %[[CONSTANT]]
func.func @clip_by_scalar_min(%a: tensor<4xi32>) -> tensor<4xi32> {
  %0 = "oneflow.clip_by_scalar_min"(%a) {integral_min = -3} : (tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: @clip_by_scalar_max(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 2.500000e+00 : f32
// CHECK: arith.minimumf %[[IN]], %[[CONSTANT]]
func.func @clip_by_scalar_max(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.clip_by_scalar_max"(%a) {floating_max = 2.5} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @cast_float_to_integer(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: i32):
// CHECK: %[[ABSF:.+]] = math.absf %[[IN]]
// CHECK: %[[CONSTANT:.+]] = arith.constant 2.14748365E+9 : f32
// CHECK: %[[CMPF:.+]] = arith.cmpf olt, %[[ABSF]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant -2.14748365E+9 : f32
// CHECK: %[[SELECT:.+]] = arith.select %[[CMPF]], %[[IN]], %[[CONSTANT2]]
// CHECK: arith.fptosi %[[SELECT]] : f32 to i32
func.func @cast_float_to_integer(%a: tensor<4xf32>) -> tensor<4xi32> {
  %0 = "oneflow.cast"(%a) {dtype = i32} : (tensor<4xf32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

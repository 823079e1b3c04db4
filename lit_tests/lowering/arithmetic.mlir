// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @add_n(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %[[IN3:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[ADDF:.+]] = arith.addf %[[IN]], %[[IN2]]
// CHECK: arith.addf %[[ADDF]], %[[IN3]]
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

// CHECK-LABEL: @broadcast_div(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.divf %[[IN]], %[[IN2]]
func.func @broadcast_div(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.broadcast_div"(%a, %b) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @broadcast_div_signed(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i32, %{{.+}}: i32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0 : i32
// CHECK: %[[CMPI:.+]] = arith.cmpi ne, %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant true
// CHECK: %[[XORI:.+]] = arith.xori %[[CMPI]], %[[CONSTANT2]]
// CHECK: arith.extui %[[XORI]] : i1 to i32
// CHECK: %[[CONSTANT3:.+]] = arith.constant 0 : i32
// CHECK: linalg.fill ins(%[[CONSTANT3]] : i32)
// CHECK: linalg.generic {{.*}}(d0){{.*}}(){{.*}}"reduction"
// CHECK: (%[[IN3:.+]]: i32, %[[IN4:.+]]: i32):
// CHECK: arith.maxsi %[[IN4]], %[[IN3]]
// CHECK: %[[EXTRACT:.+]] = tensor.extract %{{.+}}[] : tensor<i32>
// CHECK: %[[CONSTANT4:.+]] = arith.constant 0 : i32
// CHECK: %[[CMPI2:.+]] = arith.cmpi eq, %[[EXTRACT]], %[[CONSTANT4]]
// CHECK: cf.assert %[[CMPI2]]{{.*}}integer division by zero
// CHECK: linalg.generic
// CHECK: (%[[IN5:.+]]: i32, %[[IN6:.+]]: i32, %{{.+}}: i32):
// CHECK: %[[CONSTANT5:.+]] = arith.constant -1 : i32
// CHECK: %[[CMPI3:.+]] = arith.cmpi eq, %[[IN6]], %[[CONSTANT5]]
// CHECK: %[[CONSTANT6:.+]] = arith.constant 0 : i32
// CHECK: %[[SUBI:.+]] = arith.subi %[[CONSTANT6]], %[[IN5]]
// CHECK: %[[CONSTANT7:.+]] = arith.constant 0 : i32
// CHECK: %[[CMPI4:.+]] = arith.cmpi eq, %[[IN6]], %[[CONSTANT7]]
// CHECK: %[[CONSTANT8:.+]] = arith.constant -1 : i32
// CHECK: %[[CMPI5:.+]] = arith.cmpi eq, %[[IN6]], %[[CONSTANT8]]
// CHECK: %[[ORI:.+]] = arith.ori %[[CMPI4]], %[[CMPI5]]
// CHECK: %[[CONSTANT9:.+]] = arith.constant 1 : i32
// CHECK: %[[SELECT:.+]] = arith.select %[[ORI]], %[[CONSTANT9]], %[[IN6]]
// CHECK: %[[DIVSI:.+]] = arith.divsi %[[IN5]], %[[SELECT]]
// CHECK: arith.select %[[CMPI3]], %[[SUBI]], %[[DIVSI]]
func.func @broadcast_div_signed(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  %0 = "oneflow.broadcast_div"(%a, %b) : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

// CHECK-LABEL: @broadcast_div_unsigned(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: i8, %{{.+}}: i32):
// CHECK: %[[CONSTANT:.+]] = arith.constant 0 : i8
// CHECK: %[[CMPI:.+]] = arith.cmpi ne, %[[IN]], %[[CONSTANT]]
// CHECK: %[[CONSTANT2:.+]] = arith.constant true
// CHECK: %[[XORI:.+]] = arith.xori %[[CMPI]], %[[CONSTANT2]]
// CHECK: arith.extui %[[XORI]] : i1 to i32
// CHECK: %[[CONSTANT3:.+]] = arith.constant 0 : i32
// CHECK: linalg.fill ins(%[[CONSTANT3]] : i32)
// CHECK: linalg.generic {{.*}}(d0){{.*}}(){{.*}}"reduction"
// CHECK: (%[[IN3:.+]]: i32, %[[IN4:.+]]: i32):
// CHECK: arith.maxsi %[[IN4]], %[[IN3]]
// CHECK: %[[EXTRACT:.+]] = tensor.extract %{{.+}}[] : tensor<i32>
// CHECK: %[[CONSTANT4:.+]] = arith.constant 0 : i32
// CHECK: %[[CMPI2:.+]] = arith.cmpi eq, %[[EXTRACT]], %[[CONSTANT4]]
// CHECK: cf.assert %[[CMPI2]]{{.*}}integer division by zero
// CHECK: linalg.generic
// CHECK: (%[[IN5:.+]]: i8, %[[IN6:.+]]: i8, %{{.+}}: i8):
// CHECK: %[[CONSTANT5:.+]] = arith.constant 0 : i8
// CHECK: %[[CMPI3:.+]] = arith.cmpi eq, %[[IN6]], %[[CONSTANT5]]
// CHECK: %[[CONSTANT6:.+]] = arith.constant 1 : i8
// CHECK: %[[SELECT:.+]] = arith.select %[[CMPI3]], %[[CONSTANT6]], %[[IN6]]
// CHECK: arith.divui %[[IN5]], %[[SELECT]]
func.func @broadcast_div_unsigned(%a: tensor<4xui8>, %b: tensor<4xui8>) -> tensor<4xui8> {
  %0 = "oneflow.broadcast_div"(%a, %b) : (tensor<4xui8>, tensor<4xui8>) -> tensor<4xui8>
  return %0 : tensor<4xui8>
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

// CHECK-LABEL: @scalar_div(
// CHECK: %[[CONSTANT:.+]] = arith.constant 3.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0){{.*}}(){{.*}}(d0)
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32, %{{.+}}: f32):
// CHECK: arith.divf %[[IN]], %[[IN2]]
func.func @scalar_div(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.scalar_div"(%a) {has_int_operand = true, int_operand = 3} : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @rsqrt(
// CHECK: linalg.generic
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[SQRT:.+]] = math.sqrt %[[IN]]
// CHECK: %[[CONSTANT:.+]] = arith.constant 1.000000e+00 : f32
// CHECK: arith.divf %[[CONSTANT]], %[[SQRT]]
func.func @rsqrt(%a: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "oneflow.rsqrt"(%a) : (tensor<4xf32>) -> tensor<4xf32>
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

// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @max_pool_1d_with_indices(
// CHECK-SAME: %[[ARG:.+]]: tensor<1x2x9xf32>
// CHECK: %[[CONSTANT:.+]] = arith.constant 0xFF800000 : f32
// CHECK: tensor.pad %[[ARG]] low[0, 0, 1] high[0, 0, 1] {
// CHECK: tensor.yield %[[CONSTANT]] : f32
// CHECK: %[[CONSTANT2:.+]] = arith.constant 0xFF800000 : f32
// CHECK: linalg.fill ins(%[[CONSTANT2]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1, d2 * 2 + d3){{.*}}(d3){{.*}}(d0, d1, d2){{.*}}"reduction"
// CHECK: (%[[IN4:.+]]: f32, %{{.+}}: f32, %[[IN6:.+]]: f32):
// CHECK: arith.maximumf %[[IN4]], %[[IN6]]
// CHECK: util.optimization_barrier %{{.+}} : tensor<1x2x5xf32>
// CHECK: %[[CONSTANT3:.+]] = arith.constant -9223372036854775808 : i64
// CHECK: linalg.fill ins(%[[CONSTANT3]] : i64)
// CHECK: linalg.generic {{.*}}(d0, d1, d2 * 2 + d3){{.*}}(d0, d1, d2){{.*}}(d3){{.*}}(d0, d1, d2){{.*}}"reduction"
// CHECK: (%[[IN7:.+]]: f32, %[[IN8:.+]]: f32, %{{.+}}: f32, %[[IN10:.+]]: i64):
// CHECK: %[[CONSTANT4:.+]] = arith.constant 0 : index
// CHECK: %[[CMPF:.+]] = arith.cmpf oeq, %[[IN7]], %[[IN8]]
// CHECK: %[[CMPF2:.+]] = arith.cmpf une, %[[IN7]], %[[IN7]]
// CHECK: %[[ORI:.+]] = arith.ori %[[CMPF]], %[[CMPF2]]
// CHECK: %[[INDEX:.+]] = linalg.index 2
// CHECK: %[[CONSTANT5:.+]] = arith.constant 2 : index
// CHECK: %[[MULI:.+]] = arith.muli %[[INDEX]], %[[CONSTANT5]]
// CHECK: %[[INDEX2:.+]] = linalg.index 3
// CHECK: %[[CONSTANT6:.+]] = arith.constant 1 : index
// CHECK: %[[MULI2:.+]] = arith.muli %[[INDEX2]], %[[CONSTANT6]]
// CHECK: %[[ADDI:.+]] = arith.addi %[[MULI]], %[[MULI2]]
// CHECK: %[[CONSTANT7:.+]] = arith.constant 1 : index
// CHECK: %[[SUBI:.+]] = arith.subi %[[ADDI]], %[[CONSTANT7]]
// CHECK: %[[CONSTANT8:.+]] = arith.constant 9 : index
// CHECK: %[[MULI3:.+]] = arith.muli %[[CONSTANT4]], %[[CONSTANT8]]
// CHECK: %[[ADDI2:.+]] = arith.addi %[[MULI3]], %[[SUBI]]
// CHECK: %[[CONSTANT9:.+]] = arith.constant 0 : index
// CHECK: %[[CMPI:.+]] = arith.cmpi sge, %[[SUBI]], %[[CONSTANT9]]
// CHECK: %[[ANDI:.+]] = arith.andi %[[ORI]], %[[CMPI]]
// CHECK: %[[CONSTANT10:.+]] = arith.constant 9 : index
// CHECK: %[[CMPI2:.+]] = arith.cmpi slt, %[[SUBI]], %[[CONSTANT10]]
// CHECK: %[[ANDI2:.+]] = arith.andi %[[ANDI]], %[[CMPI2]]
// CHECK: %[[CMPF3:.+]] = arith.cmpf une, %[[IN7]], %[[IN7]]
// CHECK: %[[CONSTANT11:.+]] = arith.constant -1 : index
// CHECK: %[[SUBI2:.+]] = arith.subi %[[CONSTANT11]], %[[ADDI2]]
// CHECK: %[[SELECT:.+]] = arith.select %[[CMPF3]], %[[ADDI2]], %[[SUBI2]]
// CHECK: %[[INDEX_CAST:.+]] = arith.index_cast %[[SELECT]] : index to i64
// CHECK: %[[CONSTANT12:.+]] = arith.constant -9223372036854775808 : i64
// CHECK: %[[SELECT2:.+]] = arith.select %[[ANDI2]], %[[INDEX_CAST]], %[[CONSTANT12]]
// CHECK: arith.maxsi %[[IN10]], %[[SELECT2]]
// CHECK: linalg.generic
// CHECK: (%[[IN11:.+]]: i64, %{{.+}}: i64):
// CHECK: %[[CONSTANT13:.+]] = arith.constant 0 : i64
// CHECK: %[[CMPI3:.+]] = arith.cmpi sge, %[[IN11]], %[[CONSTANT13]]
// CHECK: %[[CONSTANT14:.+]] = arith.constant -1 : i64
// CHECK: %[[SUBI3:.+]] = arith.subi %[[CONSTANT14]], %[[IN11]]
// CHECK: arith.select %[[CMPI3]], %[[IN11]], %[[SUBI3]]
func.func @max_pool_1d_with_indices(%a: tensor<1x2x9xf32>) -> (tensor<1x2x5xf32>, tensor<1x2x5xi64>) {
  %0, %1 = "oneflow.max_pool_1d"(%a) {kernel_size = [3], stride = [2], padding = [1], dilation = [1]} : (tensor<1x2x9xf32>) -> (tensor<1x2x5xf32>, tensor<1x2x5xi64>)
  return %0, %1 : tensor<1x2x5xf32>, tensor<1x2x5xi64>
}

// CHECK-LABEL: @max_pool_1d_channels_last_with_indices(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0xFF800000 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1 * 2 + d3, d2){{.*}}(d3){{.*}}(d0, d1, d2){{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32, %[[IN3:.+]]: f32):
// CHECK: arith.maximumf %[[IN]], %[[IN3]]
// CHECK: util.optimization_barrier %{{.+}} : tensor<1x4x2xf32>
// CHECK: %[[CONSTANT2:.+]] = arith.constant -9223372036854775808 : i64
// CHECK: linalg.fill ins(%[[CONSTANT2]] : i64)
// CHECK: linalg.generic {{.*}}(d0, d1 * 2 + d3, d2){{.*}}(d0, d1, d2){{.*}}(d3){{.*}}(d0, d1, d2){{.*}}"reduction"
// CHECK: (%[[IN4:.+]]: f32, %[[IN5:.+]]: f32, %{{.+}}: f32, %[[IN7:.+]]: i64):
// CHECK: %[[CONSTANT3:.+]] = arith.constant 0 : index
// CHECK: %[[CMPF:.+]] = arith.cmpf oeq, %[[IN4]], %[[IN5]]
// CHECK: %[[CMPF2:.+]] = arith.cmpf une, %[[IN4]], %[[IN4]]
// CHECK: %[[ORI:.+]] = arith.ori %[[CMPF]], %[[CMPF2]]
// CHECK: %[[INDEX:.+]] = linalg.index 1
// CHECK: %[[CONSTANT4:.+]] = arith.constant 2 : index
// CHECK: %[[MULI:.+]] = arith.muli %[[INDEX]], %[[CONSTANT4]]
// CHECK: %[[INDEX2:.+]] = linalg.index 3
// CHECK: %[[CONSTANT5:.+]] = arith.constant 1 : index
// CHECK: %[[MULI2:.+]] = arith.muli %[[INDEX2]], %[[CONSTANT5]]
// CHECK: %[[ADDI:.+]] = arith.addi %[[MULI]], %[[MULI2]]
// CHECK: %[[CONSTANT6:.+]] = arith.constant 0 : index
// CHECK: %[[SUBI:.+]] = arith.subi %[[ADDI]], %[[CONSTANT6]]
// CHECK: %[[CONSTANT7:.+]] = arith.constant 8 : index
// CHECK: %[[MULI3:.+]] = arith.muli %[[CONSTANT3]], %[[CONSTANT7]]
// CHECK: %[[ADDI2:.+]] = arith.addi %[[MULI3]], %[[SUBI]]
// CHECK: %[[CONSTANT8:.+]] = arith.constant 0 : index
// CHECK: %[[CMPI:.+]] = arith.cmpi sge, %[[SUBI]], %[[CONSTANT8]]
// CHECK: %[[ANDI:.+]] = arith.andi %[[ORI]], %[[CMPI]]
// CHECK: %[[CONSTANT9:.+]] = arith.constant 8 : index
// CHECK: %[[CMPI2:.+]] = arith.cmpi slt, %[[SUBI]], %[[CONSTANT9]]
// CHECK: %[[ANDI2:.+]] = arith.andi %[[ANDI]], %[[CMPI2]]
// CHECK: %[[CONSTANT10:.+]] = arith.constant 2 : index
// CHECK: %[[MULI4:.+]] = arith.muli %[[ADDI2]], %[[CONSTANT10]]
// CHECK: %[[INDEX3:.+]] = linalg.index 2
// CHECK: %[[ADDI3:.+]] = arith.addi %[[MULI4]], %[[INDEX3]]
// CHECK: %[[CMPF3:.+]] = arith.cmpf une, %[[IN4]], %[[IN4]]
// CHECK: %[[CONSTANT11:.+]] = arith.constant -1 : index
// CHECK: %[[SUBI2:.+]] = arith.subi %[[CONSTANT11]], %[[ADDI3]]
// CHECK: %[[SELECT:.+]] = arith.select %[[CMPF3]], %[[ADDI3]], %[[SUBI2]]
// CHECK: %[[INDEX_CAST:.+]] = arith.index_cast %[[SELECT]] : index to i64
// CHECK: %[[CONSTANT12:.+]] = arith.constant -9223372036854775808 : i64
// CHECK: %[[SELECT2:.+]] = arith.select %[[ANDI2]], %[[INDEX_CAST]], %[[CONSTANT12]]
// CHECK: arith.maxsi %[[IN7]], %[[SELECT2]]
// CHECK: linalg.generic
// CHECK: (%[[IN8:.+]]: i64, %{{.+}}: i64):
// CHECK: %[[CONSTANT13:.+]] = arith.constant 0 : i64
// CHECK: %[[CMPI3:.+]] = arith.cmpi sge, %[[IN8]], %[[CONSTANT13]]
// CHECK: %[[CONSTANT14:.+]] = arith.constant -1 : i64
// CHECK: %[[SUBI3:.+]] = arith.subi %[[CONSTANT14]], %[[IN8]]
// CHECK: arith.select %[[CMPI3]], %[[IN8]], %[[SUBI3]]
func.func @max_pool_1d_channels_last_with_indices(%a: tensor<1x8x2xf32>) -> (tensor<1x4x2xf32>, tensor<1x4x2xi64>) {
  %0, %1 = "oneflow.max_pool_1d"(%a) {kernel_size = [2], stride = [2], padding = [0], dilation = [1], data_format = "channels_last"} : (tensor<1x8x2xf32>) -> (tensor<1x4x2xf32>, tensor<1x4x2xi64>)
  return %0, %1 : tensor<1x4x2xf32>, tensor<1x4x2xi64>
}

// CHECK-LABEL: @max_pool_2d_ceil_mode(
// CHECK-SAME: %[[ARG:.+]]: tensor<1x2x5x5xf32>
// CHECK: %[[CONSTANT:.+]] = arith.constant 0xFF800000 : f32
// CHECK: tensor.pad %[[ARG]] low[0, 0, 0, 0] high[0, 0, 1, 1] {
// CHECK: tensor.yield %[[CONSTANT]] : f32
// CHECK: %[[CONSTANT2:.+]] = arith.constant 0xFF800000 : f32
// CHECK: linalg.fill ins(%[[CONSTANT2]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1, d2 * 2 + d4, d3 * 2 + d5){{.*}}(d4, d5){{.*}}(d0, d1, d2, d3){{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN5:.+]]: f32, %{{.+}}: f32, %[[IN7:.+]]: f32):
// CHECK: arith.maximumf %[[IN5]], %[[IN7]]
func.func @max_pool_2d_ceil_mode(%a: tensor<1x2x5x5xf32>) -> tensor<1x2x3x3xf32> {
  %0, %1 = "oneflow.max_pool_2d"(%a) {kernel_size = [2, 2], stride = [2, 2], padding = [0, 0], dilation = [1, 1], ceil_mode = true} : (tensor<1x2x5x5xf32>) -> (tensor<1x2x3x3xf32>, tensor<1x2x3x3xi64>)
  return %0 : tensor<1x2x3x3xf32>
}

// CHECK-LABEL: @max_pool_3d(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0xFF800000 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1, d2 * 2 + d5, d3 * 2 + d6, d4 * 2 + d7){{.*}}(d5, d6, d7){{.*}}(d0, d1, d2, d3, d4){{.*}}"reduction"{{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32, %[[IN3:.+]]: f32):
// CHECK: arith.maximumf %[[IN]], %[[IN3]]
func.func @max_pool_3d(%a: tensor<1x2x4x4x4xf32>) -> tensor<1x2x2x2x2xf32> {
  %0, %1 = "oneflow.max_pool_3d"(%a) {kernel_size = [2, 2, 2], stride = [2, 2, 2], padding = [0, 0, 0], dilation = [1, 1, 1]} : (tensor<1x2x4x4x4xf32>) -> (tensor<1x2x2x2x2xf32>, tensor<1x2x2x2x2xi64>)
  return %0 : tensor<1x2x2x2x2xf32>
}

// CHECK-LABEL: @avg_pool_1d_without_padding(
// CHECK-SAME: %[[ARG:.+]]: tensor<1x2x9xf32>
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: tensor.pad %[[ARG]] low[0, 0, 1] high[0, 0, 1] {
// CHECK: tensor.yield %[[CONSTANT]] : f32
// CHECK: %[[CONSTANT2:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT2]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1, d2 * 2 + d3){{.*}}(d3){{.*}}(d0, d1, d2){{.*}}"reduction"
// CHECK: (%[[IN4:.+]]: f32, %{{.+}}: f32, %[[IN6:.+]]: f32):
// CHECK: arith.addf %[[IN6]], %[[IN4]]
// CHECK: linalg.generic
// CHECK: (%[[IN7:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[INDEX:.+]] = linalg.index 2
// CHECK: %[[CONSTANT3:.+]] = arith.constant 2 : index
// CHECK: %[[MULI:.+]] = arith.muli %[[INDEX]], %[[CONSTANT3]]
// CHECK: %[[CONSTANT4:.+]] = arith.constant 1 : index
// CHECK: %[[SUBI:.+]] = arith.subi %[[MULI]], %[[CONSTANT4]]
// CHECK: %[[CONSTANT5:.+]] = arith.constant 3 : index
// CHECK: %[[ADDI:.+]] = arith.addi %[[SUBI]], %[[CONSTANT5]]
// CHECK: %[[CONSTANT6:.+]] = arith.constant 9 : index
// CHECK: %[[MINSI:.+]] = arith.minsi %[[ADDI]], %[[CONSTANT6]]
// CHECK: %[[CONSTANT7:.+]] = arith.constant 0 : index
// CHECK: %[[MAXSI:.+]] = arith.maxsi %[[SUBI]], %[[CONSTANT7]]
// CHECK: %[[SUBI2:.+]] = arith.subi %[[MINSI]], %[[MAXSI]]
// CHECK: %[[INDEX_CAST:.+]] = arith.index_cast %[[SUBI2]] : index to i64
// CHECK: %[[SITOFP:.+]] = arith.sitofp %[[INDEX_CAST]] : i64 to f32
// CHECK: arith.divf %[[IN7]], %[[SITOFP]]
func.func @avg_pool_1d_without_padding(%a: tensor<1x2x9xf32>) -> tensor<1x2x5xf32> {
  %0 = "oneflow.avg_pool_1d"(%a) {kernel_size = [3], stride = [2], padding = [1]} : (tensor<1x2x9xf32>) -> tensor<1x2x5xf32>
  return %0 : tensor<1x2x5xf32>
}

// CHECK-LABEL: @avg_pool_2d(
// CHECK-SAME: %[[ARG:.+]]: tensor<1x2x9x9xf32>
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: tensor.pad %[[ARG]] low[0, 0, 1, 1] high[0, 0, 1, 1] {
// CHECK: tensor.yield %[[CONSTANT]] : f32
// CHECK: %[[CONSTANT2:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT2]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1, d2 * 2 + d4, d3 * 2 + d5){{.*}}(d4, d5){{.*}}(d0, d1, d2, d3){{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN5:.+]]: f32, %{{.+}}: f32, %[[IN7:.+]]: f32):
// CHECK: arith.addf %[[IN7]], %[[IN5]]
// CHECK: linalg.generic
// CHECK: (%[[IN8:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT3:.+]] = arith.constant 9.000000e+00 : f32
// CHECK: arith.divf %[[IN8]], %[[CONSTANT3]]
func.func @avg_pool_2d(%a: tensor<1x2x9x9xf32>) -> tensor<1x2x5x5xf32> {
  %0 = "oneflow.avg_pool_2d"(%a) {kernel_size = [3, 3], stride = [2, 2], padding = [1, 1], count_include_pad = true} : (tensor<1x2x9x9xf32>) -> tensor<1x2x5x5xf32>
  return %0 : tensor<1x2x5x5xf32>
}

// CHECK-LABEL: @avg_pool_3d_divisor(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1, d2 * 2 + d5, d3 * 2 + d6, d4 * 2 + d7){{.*}}(d5, d6, d7){{.*}}(d0, d1, d2, d3, d4){{.*}}"reduction"{{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32, %[[IN3:.+]]: f32):
// CHECK: arith.addf %[[IN3]], %[[IN]]
// CHECK: linalg.generic
// CHECK: (%[[IN4:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT2:.+]] = arith.constant 5.000000e+00 : f32
// CHECK: arith.divf %[[IN4]], %[[CONSTANT2]]
func.func @avg_pool_3d_divisor(%a: tensor<1x2x4x4x4xf32>) -> tensor<1x2x2x2x2xf32> {
  %0 = "oneflow.avg_pool_3d"(%a) {kernel_size = [2, 2, 2], stride = [2, 2, 2], padding = [0, 0, 0], divisor_override = 5} : (tensor<1x2x4x4x4xf32>) -> tensor<1x2x2x2x2xf32>
  return %0 : tensor<1x2x2x2x2xf32>
}

// CHECK-LABEL: @adaptive_avg_pool1d(
// CHECK-SAME: %[[ARG:.+]]: tensor<1x2x9xf32>
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d3){{.*}}(d0, d1, d2){{.*}}"reduction"
// CHECK: (%{{.+}}: f32, %[[IN2:.+]]: f32):
// CHECK: %[[INDEX:.+]] = linalg.index 2
// CHECK: %[[CONSTANT2:.+]] = arith.constant 9 : index
// CHECK: %[[MULI:.+]] = arith.muli %[[INDEX]], %[[CONSTANT2]]
// CHECK: %[[CONSTANT3:.+]] = arith.constant 4 : index
// CHECK: %[[DIVSI:.+]] = arith.divsi %[[MULI]], %[[CONSTANT3]]
// CHECK: %[[CONSTANT4:.+]] = arith.constant 1 : index
// CHECK: %[[ADDI:.+]] = arith.addi %[[INDEX]], %[[CONSTANT4]]
// CHECK: %[[CONSTANT5:.+]] = arith.constant 9 : index
// CHECK: %[[MULI2:.+]] = arith.muli %[[ADDI]], %[[CONSTANT5]]
// CHECK: %[[CONSTANT6:.+]] = arith.constant 4 : index
// CHECK: %[[ADDI2:.+]] = arith.addi %[[MULI2]], %[[CONSTANT6]]
// CHECK: %[[CONSTANT7:.+]] = arith.constant 1 : index
// CHECK: %[[SUBI:.+]] = arith.subi %[[ADDI2]], %[[CONSTANT7]]
// CHECK: %[[CONSTANT8:.+]] = arith.constant 4 : index
// CHECK: %[[DIVSI2:.+]] = arith.divsi %[[SUBI]], %[[CONSTANT8]]
// CHECK: %[[INDEX2:.+]] = linalg.index 0
// CHECK: %[[INDEX3:.+]] = linalg.index 1
// CHECK: linalg.index 2
// CHECK: %[[INDEX5:.+]] = linalg.index 3
// CHECK: %[[ADDI3:.+]] = arith.addi %[[DIVSI]], %[[INDEX5]]
// CHECK: %[[CONSTANT9:.+]] = arith.constant 1 : index
// CHECK: %[[SUBI2:.+]] = arith.subi %[[DIVSI2]], %[[CONSTANT9]]
// CHECK: %[[MINSI:.+]] = arith.minsi %[[ADDI3]], %[[SUBI2]]
// CHECK: %[[INDEX6:.+]] = linalg.index 3
// CHECK: %[[ADDI4:.+]] = arith.addi %[[DIVSI]], %[[INDEX6]]
// CHECK: %[[CMPI:.+]] = arith.cmpi slt, %[[ADDI4]], %[[DIVSI2]]
// CHECK: %[[EXTRACT:.+]] = tensor.extract %[[ARG]]{{\[}}%[[INDEX2]], %[[INDEX3]], %[[MINSI]]] : tensor<1x2x9xf32>
// CHECK: %[[CONSTANT10:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[SELECT:.+]] = arith.select %[[CMPI]], %[[EXTRACT]], %[[CONSTANT10]]
// CHECK: arith.addf %[[IN2]], %[[SELECT]]
// CHECK: linalg.generic
// CHECK: (%[[IN3:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[INDEX7:.+]] = linalg.index 2
// CHECK: %[[CONSTANT11:.+]] = arith.constant 9 : index
// CHECK: %[[MULI3:.+]] = arith.muli %[[INDEX7]], %[[CONSTANT11]]
// CHECK: %[[CONSTANT12:.+]] = arith.constant 4 : index
// CHECK: %[[DIVSI3:.+]] = arith.divsi %[[MULI3]], %[[CONSTANT12]]
// CHECK: %[[CONSTANT13:.+]] = arith.constant 1 : index
// CHECK: %[[ADDI5:.+]] = arith.addi %[[INDEX7]], %[[CONSTANT13]]
// CHECK: %[[CONSTANT14:.+]] = arith.constant 9 : index
// CHECK: %[[MULI4:.+]] = arith.muli %[[ADDI5]], %[[CONSTANT14]]
// CHECK: %[[CONSTANT15:.+]] = arith.constant 4 : index
// CHECK: %[[ADDI6:.+]] = arith.addi %[[MULI4]], %[[CONSTANT15]]
// CHECK: %[[CONSTANT16:.+]] = arith.constant 1 : index
// CHECK: %[[SUBI3:.+]] = arith.subi %[[ADDI6]], %[[CONSTANT16]]
// CHECK: %[[CONSTANT17:.+]] = arith.constant 4 : index
// CHECK: %[[DIVSI4:.+]] = arith.divsi %[[SUBI3]], %[[CONSTANT17]]
// CHECK: %[[SUBI4:.+]] = arith.subi %[[DIVSI4]], %[[DIVSI3]]
// CHECK: %[[INDEX_CAST:.+]] = arith.index_cast %[[SUBI4]] : index to i64
// CHECK: %[[SITOFP:.+]] = arith.sitofp %[[INDEX_CAST]] : i64 to f32
// CHECK: arith.divf %[[IN3]], %[[SITOFP]]
func.func @adaptive_avg_pool1d(%a: tensor<1x2x9xf32>) -> tensor<1x2x4xf32> {
  %0 = "oneflow.adaptive_avg_pool1d"(%a) {output_size = [4]} : (tensor<1x2x9xf32>) -> tensor<1x2x4xf32>
  return %0 : tensor<1x2x4xf32>
}

// CHECK-LABEL: @adaptive_avg_pool2d_global(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1, d2, d3){{.*}}(d0, d1){{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32):
// CHECK: arith.addf %[[IN2]], %[[IN]]
// CHECK: linalg.generic
// CHECK: (%[[IN3:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT2:.+]] = arith.constant 4.900000e+01 : f32
// CHECK: arith.divf %[[IN3]], %[[CONSTANT2]]
func.func @adaptive_avg_pool2d_global(%a: tensor<1x2x7x7xf32>) -> tensor<1x2x1x1xf32> {
  %0 = "oneflow.adaptive_avg_pool2d"(%a) {output_size = [1, 1]} : (tensor<1x2x7x7xf32>) -> tensor<1x2x1x1xf32>
  return %0 : tensor<1x2x1x1xf32>
}

// CHECK-LABEL: @adaptive_avg_pool3d_global(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0.000000e+00 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1, d2, d3, d4){{.*}}(d0, d1){{.*}}"reduction"{{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %[[IN2:.+]]: f32):
// CHECK: arith.addf %[[IN2]], %[[IN]]
// CHECK: linalg.generic
// CHECK: (%[[IN3:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[CONSTANT2:.+]] = arith.constant 6.000000e+01 : f32
// CHECK: arith.divf %[[IN3]], %[[CONSTANT2]]
func.func @adaptive_avg_pool3d_global(%a: tensor<1x2x3x4x5xf32>) -> tensor<1x2x1x1x1xf32> {
  %0 = "oneflow.adaptive_avg_pool3d"(%a) {output_size = [1]} : (tensor<1x2x3x4x5xf32>) -> tensor<1x2x1x1x1xf32>
  return %0 : tensor<1x2x1x1x1xf32>
}

// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @max_pool_1d_with_indices(
// CHECK: tensor.pad {{.*}} low[0, 0, 1] high[0, 0, 1]
// CHECK: linalg.generic {{.*}}(d0, d1, d2 * 2 + d3){{.*}}"reduction"
// CHECK: arith.maximumf
// CHECK: %[[LARGEST:.+]] = util.optimization_barrier
// CHECK: linalg.generic {{.*}}(d0, d1, d2 * 2 + d3){{.*}}"reduction"{{.*}}ins(%[[LARGEST]]
// CHECK: arith.cmpf oeq
// CHECK: arith.cmpf une
// CHECK: arith.cmpi sge
// CHECK: arith.maxsi
func.func @max_pool_1d_with_indices(%a: tensor<1x2x9xf32>) -> (tensor<1x2x5xf32>, tensor<1x2x5xi64>) {
  %0, %1 = "oneflow.max_pool_1d"(%a) {kernel_size = [3], stride = [2], padding = [1], dilation = [1]} : (tensor<1x2x9xf32>) -> (tensor<1x2x5xf32>, tensor<1x2x5xi64>)
  return %0, %1 : tensor<1x2x5xf32>, tensor<1x2x5xi64>
}

// CHECK-LABEL: @max_pool_1d_channels_last_with_indices(
// CHECK: linalg.generic {{.*}}(d0, d1 * 2 + d3, d2){{.*}}"reduction"
// CHECK: util.optimization_barrier
// CHECK: arith.cmpi sge
// CHECK: %[[PIXEL:.+]] = arith.muli
// CHECK: %[[CHANNEL:.+]] = linalg.index 2
// CHECK: arith.addi %[[PIXEL]], %[[CHANNEL]]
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
// CHECK: arith.maximumf %[[IN7]], %[[IN5]]
func.func @max_pool_2d_ceil_mode(%a: tensor<1x2x5x5xf32>) -> tensor<1x2x3x3xf32> {
  %0, %1 = "oneflow.max_pool_2d"(%a) {kernel_size = [2, 2], stride = [2, 2], padding = [0, 0], dilation = [1, 1], ceil_mode = true} : (tensor<1x2x5x5xf32>) -> (tensor<1x2x3x3xf32>, tensor<1x2x3x3xi64>)
  return %0 : tensor<1x2x3x3xf32>
}

// CHECK-LABEL: @max_pool_3d(
// CHECK: %[[CONSTANT:.+]] = arith.constant 0xFF800000 : f32
// CHECK: linalg.fill ins(%[[CONSTANT]] : f32)
// CHECK: linalg.generic {{.*}}(d0, d1, d2 * 2 + d5, d3 * 2 + d6, d4 * 2 + d7){{.*}}(d5, d6, d7){{.*}}(d0, d1, d2, d3, d4){{.*}}"reduction"{{.*}}"reduction"{{.*}}"reduction"
// CHECK: (%[[IN:.+]]: f32, %{{.+}}: f32, %[[IN3:.+]]: f32):
// CHECK: arith.maximumf %[[IN3]], %[[IN]]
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

// CHECK-LABEL: @tf_avg_pool_2d_same_lower(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x9x8x2xf32>
// CHECK: tensor.pad %[[X]] low[0, 2, 1, 0] high[0, 1, 0, 0]
// CHECK: linalg.generic {{.*}}(d0, d1 * 2 + d4, d2 * 3 + d5, d3)
// CHECK: arith.minsi
// CHECK: arith.maxsi
// CHECK: arith.divf
func.func @tf_avg_pool_2d_same_lower(%a: tensor<1x9x8x2xf32>) -> tensor<1x5x3x2xf32> {
  %0 = "oneflow.tf_avg_pool_2d"(%a) {pool_size = [4, 3], strides = [2, 3], padding = "same_lower", data_format = "channels_last"} : (tensor<1x9x8x2xf32>) -> tensor<1x5x3x2xf32>
  return %0 : tensor<1x5x3x2xf32>
}

// CHECK-LABEL: @tf_max_pool_2d_keeps_an_empty_window(
// CHECK-SAME: %[[X:[a-z0-9]+]]: tensor<1x2x3x3xf32>
// CHECK: tensor.pad %[[X]] low[0, 0, 1, 1] high[0, 0, 2, 2]
// CHECK: arith.maximumf
// CHECK: arith.constant -3.40282347E+38 : f32
// CHECK: arith.maximumf
func.func @tf_max_pool_2d_keeps_an_empty_window(%a: tensor<1x2x3x3xf32>) -> tensor<1x2x3x3xf32> {
  %0 = "oneflow.tf_max_pool_2d"(%a) {pool_size = [2, 2], strides = [2, 2], padding_before = [1, 1], padding_after = [1, 1], ceil_mode = true} : (tensor<1x2x3x3xf32>) -> tensor<1x2x3x3xf32>
  return %0 : tensor<1x2x3x3xf32>
}

// CHECK-LABEL: @max_unpool_1d(
// CHECK: cf.assert {{.*}}out of range for the size 8
// CHECK: arith.minsi
// CHECK: arith.maxsi
// CHECK: iree_linalg_ext.scatter {{.*}}unique_indices(false)
func.func @max_unpool_1d(%a: tensor<1x2x4xf32>, %b: tensor<1x2x4xi64>) -> tensor<1x2x8xf32> {
  %0 = "oneflow.max_unpool_1d"(%a, %b) {kernel_size = [2], stride = [2], padding = [0]} : (tensor<1x2x4xf32>, tensor<1x2x4xi64>) -> tensor<1x2x8xf32>
  return %0 : tensor<1x2x8xf32>
}

// CHECK-LABEL: @max_unpool_2d_output_size(
// CHECK: cf.assert {{.*}}out of range for the size 35
// CHECK: iree_linalg_ext.scatter
func.func @max_unpool_2d_output_size(%a: tensor<1x2x2x3xf32>, %b: tensor<1x2x2x3xi64>) -> tensor<1x2x5x7xf32> {
  %0 = "oneflow.max_unpool_2d"(%a, %b) {kernel_size = [2, 2], stride = [2, 2], padding = [0, 0], has_output_size = true, output_size = [1, 2, 5, 7]} : (tensor<1x2x2x3xf32>, tensor<1x2x2x3xi64>) -> tensor<1x2x5x7xf32>
  return %0 : tensor<1x2x5x7xf32>
}

// CHECK-LABEL: @max_unpool_3d(
// CHECK: cf.assert {{.*}}out of range for the size 45
// CHECK: iree_linalg_ext.scatter
func.func @max_unpool_3d(%a: tensor<1x1x2x2x3xf32>, %b: tensor<1x1x2x2x3xi64>) -> tensor<1x1x3x3x5xf32> {
  %0 = "oneflow.max_unpool_3d"(%a, %b) {kernel_size = [3, 3, 3], stride = [2, 2, 2], padding = [1, 1, 1]} : (tensor<1x1x2x2x3xf32>, tensor<1x1x2x2x3xi64>) -> tensor<1x1x3x3x5xf32>
  return %0 : tensor<1x1x3x3x5xf32>
}

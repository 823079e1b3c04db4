// The layouts and kernels that suit a CPU are kept from the other targets.
// RUN: %opt --optimize --target x86-64-avx2 | FileCheck %s --check-prefix=KERNEL
// RUN: %opt --optimize --target aarch64 | FileCheck %s --check-prefix=KERNEL
// RUN: %opt --optimize --target riscv64 | FileCheck %s --check-prefix=MATMUL
// RUN: %opt --optimize --target cuda | FileCheck %s --check-prefix=PLAIN
// RUN: %opt --optimize --target vulkan | FileCheck %s --check-prefix=PLAIN
// RUN: %opt --optimize --target metal | FileCheck %s --check-prefix=PLAIN

// KERNEL: "oneflow.packed_conv"

// MATMUL-NOT: "oneflow.packed_conv"
// MATMUL: matmul"

// PLAIN-NOT: "oneflow.transpose"
// PLAIN: "oneflow.conv"(%arg0
func.func @convolution(%x: tensor<1x16x8x8xf32>) -> tensor<1x16x6x6xf32> {
  %w = "oneflow.variable"() {op_name = "w", value = dense<0.5> : tensor<16x16x3x3xf32>} : () -> tensor<16x16x3x3xf32>
  %y = "oneflow.conv2d"(%x, %w) {kernel_size = [3, 3], strides = [1, 1], dilation_rate = [1, 1], padding_before = [0, 0]} : (tensor<1x16x8x8xf32>, tensor<16x16x3x3xf32>) -> tensor<1x16x6x6xf32>
  return %y : tensor<1x16x6x6xf32>
}

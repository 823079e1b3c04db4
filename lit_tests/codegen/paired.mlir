// A step of a paired layer has as many additions as multiply-adds, and its sums stay in registers.
// RUN: rm -rf %t && oneflow-opt --lower-to-linalg %s -o %t.mlir
// RUN: %compile_for_avx2 %t.mlir --iree-llvmcpu-target-cpu=cascadelake --iree-hal-dump-executable-intermediates-to=%t -o %t.vmfb
// RUN: cat %t/*.s | FileCheck %s

// CHECK: vfmsub{{[0-9]+}}ps {{.*}}zmm
// CHECK-NOT: {{%r[sb]p\)|vxorps|vpxor}}
// CHECK-COUNT-15: vfmsub{{[0-9]+}}ps {{.*}}zmm
func.func @linear(%x: tensor<16x768xf32>, %w: tensor<2x768x32xf32>, %table: tensor<192xf32>) -> tensor<16x64xf32> {
  %0 = "oneflow.packed_matmul"(%x, %w, %table) {filters = 64, rows = 8, lanes = 16, paired = true} : (tensor<16x768xf32>, tensor<2x768x32xf32>, tensor<192xf32>) -> tensor<16x64xf32>
  return %0 : tensor<16x64xf32>
}

// An activation must be vectorised, and not left as a branch for each element.
// RUN: rm -rf %t && oneflow-opt --lower-to-linalg %s -o %t.mlir
// RUN: %compile_for_avx2 %t.mlir --iree-hal-dump-executable-intermediates-to=%t -o %t.vmfb
// RUN: cat %t/*.s | FileCheck %s

// CHECK: {{vmaxps|vcmp[a-z]+ps}} {{.*}}ymm
func.func @relu(%x: tensor<64x256xf32>) -> tensor<64x256xf32> {
  %0 = "oneflow.relu"(%x) : (tensor<64x256xf32>) -> tensor<64x256xf32>
  return %0 : tensor<64x256xf32>
}

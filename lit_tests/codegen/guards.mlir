// IREE's O2 strips assertions unless it is told not to. Ours must survive to the VM.
// RUN: oneflow-opt --lower-to-linalg %s | %compile_for_avx2 - --compile-to=vm | FileCheck %s

// CHECK: vm.{{(cond_)?}}fail {{.*}}integer division by zero
func.func @divide(%a: tensor<4xi32>, %b: tensor<4xi32>) -> tensor<4xi32> {
  %0 = "oneflow.broadcast_div"(%a, %b) : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return %0 : tensor<4xi32>
}

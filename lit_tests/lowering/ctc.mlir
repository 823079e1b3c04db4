// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// CHECK-LABEL: @ctc_loss(
// CHECK: cf.assert {{.*}}input length
// CHECK: cf.assert {{.*}}target length
// CHECK: cf.assert {{.*}}out of range for the size 5
// CHECK: %[[STEPS:.+]] = arith.constant 8 : index
// CHECK: scf.for {{.*}} to %[[STEPS]] {{.*}} -> (tensor<2x7xf32>)
// CHECK-COUNT-3: math.exp
// CHECK: scf.yield
// CHECK-COUNT-2: math.exp
// CHECK: arith.negf
func.func @ctc_loss(%a: tensor<8x2x5xf32>, %b: tensor<2x3xi64>, %c: tensor<2xi64>, %d: tensor<2xi64>) -> tensor<2xf32> {
  %0, %1 = "oneflow.ctc_loss"(%a, %b, %c, %d) {max_target_length = 3} : (tensor<8x2x5xf32>, tensor<2x3xi64>, tensor<2xi64>, tensor<2xi64>) -> (tensor<2xf32>, tensor<2x8x7xf32>)
  return %0 : tensor<2xf32>
}

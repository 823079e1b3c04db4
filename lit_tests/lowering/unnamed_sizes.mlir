// RUN: %opt --lower-to-linalg | %reparse | FileCheck %s

// A call checks what a type rule requires of a `?`, even if that has no formula.

// CHECK-LABEL: @square(
// CHECK: cf.assert {{.*}}the sizes of the operands of 'oneflow.inv' do not fit
func.func @square(%a: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %0 = "oneflow.inv"(%a) : (tensor<?x3xf32>) -> tensor<?x3xf32>
  return %0 : tensor<?x3xf32>
}

// CHECK-LABEL: @update_fits_its_slice(
// CHECK: cf.assert {{.*}}the sizes of the operands of 'oneflow.slice_update' do not fit
func.func @update_fits_its_slice(%a: tensor<4xf32>, %b: tensor<?xf32>) -> tensor<4xf32> {
  %0 = "oneflow.slice_update"(%a, %b) {start = [0], stop = [2], step = [1]} : (tensor<4xf32>, tensor<?xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @top_k_may_give_fewer(
// CHECK-NOT: cf.assert
// CHECK: return
func.func @top_k_may_give_fewer(%a: tensor<?xf32>) -> tensor<?xi64> {
  %0 = "oneflow.top_k"(%a) {k = 3} : (tensor<?xf32>) -> tensor<?xi64>
  return %0 : tensor<?xi64>
}

// CHECK-LABEL: @expand_keeps_a_size(
// CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<?x3xf32>)
func.func @expand_keeps_a_size(%a: tensor<?x1xf32>) -> tensor<?x3xf32> {
  %0 = "oneflow.expand"(%a) {expand_shape = [-1, 3]} : (tensor<?x1xf32>) -> tensor<?x3xf32>
  return %0 : tensor<?x3xf32>
}

// Takes Collatz steps from `start` until it is 1. Each step also adds `step` to the total.
!n = tensor<i64>
!row = tensor<?xf32, ["n"]>
func.func @main(%start: !n, %step: !row) -> (!row, !row) {
  %end, %total = "oneflow.while"(%start, %step, %step) ({
  ^keep_going(%n: !n, %sum: !row, %term: !row):
    %more = "oneflow.scalar_logical_greater"(%n) {has_int_operand = true, int_operand = 1} : (!n) -> tensor<i1>
    "oneflow.yield"(%more) : (tensor<i1>) -> ()
  }, {
  ^body(%n: !n, %sum: !row, %term: !row):
    %rest = "oneflow.scalar_fmod"(%n) {has_int_operand = true, int_operand = 2} : (!n) -> !n
    %odd = "oneflow.cast"(%rest) {dtype = i1} : (!n) -> tensor<i1>
    %next = "oneflow.cond"(%odd, %n) ({
    ^if_true(%m: !n):
      %tripled = "oneflow.scalar_mul"(%m) {has_int_operand = true, int_operand = 3} : (!n) -> !n
      %up = "oneflow.scalar_add"(%tripled) {has_int_operand = true, int_operand = 1} : (!n) -> !n
      "oneflow.yield"(%up) : (!n) -> ()
    }, {
    ^if_false(%m: !n):
      %down = "oneflow.scalar_floordiv"(%m) {has_int_operand = true, int_operand = 2} : (!n) -> !n
      "oneflow.yield"(%down) : (!n) -> ()
    }) : (tensor<i1>, !n) -> !n
    %added = "oneflow.broadcast_add"(%sum, %term) : (!row, !row) -> !row
    "oneflow.yield"(%next, %added) : (!n, !row) -> ()
  }) : (!n, !row, !row) -> (!n, !row)
  return %total, %step : !row, !row
}

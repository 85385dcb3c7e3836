// RUN: tfg-opt --tfg-eliminate-passthrough-iter-args %s | filecheck %s

// CHECK: %[[LOOP:[^ ]*]], %{{.*}} = ForRegion(%b) from
// CHECK: Add(%a, %{{.*}}) [%a.ctl]
// CHECK: #tfg.region_attrs<{} [{tf._index}, {tf._second}] [{tf._second}]>
// CHECK: return(%a, %[[LOOP]])
tfg.func @main(%a: tensor<i32> {tfg.name = "a"}, %b: tensor<i32> {tfg.name = "b"}) -> (tensor<i32>, tensor<i32>) {
  %y:2, %y_c = ForRegion(%a, %b) from %a to %b by %a {
  ^bb0(%i: tensor<i32>, %u: tensor<i32>, %v: tensor<i32>, %i_c: !tf_type.control, %u_c: !tf_type.control, %v_c: !tf_type.control):
    %sum, %sum_c = Add(%u, %v) [%u_c] : (tensor<i32>, tensor<i32>) -> (tensor<i32>)
    yield(%u, %sum) : tensor<i32>, tensor<i32>
  } {region_attrs = #tfg.region_attrs<{} [{tf._index}, {tf._first}, {tf._second}] [{tf._first}, {tf._second}]>}
    : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>)
  return(%y#0, %y#1) : tensor<i32>, tensor<i32>
}

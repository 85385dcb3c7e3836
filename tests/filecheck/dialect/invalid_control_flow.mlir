// RUN: tfg-opt --split-input-file --verify-diagnostics %s

tfg.func @f(%p: tensor<i1>) {
  // expected-error @+1 {{requires attribute 'else_branch'}}
  %ctl = If(%p) {then_branch = #tf_type.func<@g, {}>} : tensor<i1>
  return
}

// -----

// expected-note @+1 {{see referenced function}}
tfg.func @branch(%x: tensor<3xf32>) { return }
tfg.func @f(%i: tensor<i32>, %x: tensor<2xf32>) {
  // expected-error @+1 {{branch #1 function argument #0 type 'tensor<3xf32>' is not compatible}}
  %ctl = StatefulCase(%i, %x) {branches = [#tf_type.func<@elsewhere, {}>, #tf_type.func<@branch, {}>]} : tensor<i32>, tensor<2xf32>
  return
}

// -----

// expected-note @+1 {{see referenced function}}
tfg.func @body(%x: tensor<f32>) -> (tensor<f32>) { return(%x) : tensor<f32> }
tfg.func @f(%n: tensor<i32>, %x: tensor<f32>) {
  // expected-error @+1 {{body function has 1 arguments but was provided 2}}
  %y, %ctl = For(%n, %n, %n, %x) {body = #tf_type.func<@body, {}>} : (tensor<i32>, tensor<i32>, tensor<i32>, tensor<f32>) -> (tensor<f32>)
  return
}

// -----

tfg.func @f(%x: tensor<f32>) {
  // expected-error @+1 {{argument #0 is incompatible with dtype 'i64', got: 'tensor<f32>'}}
  %y, %ctl = While(%x) {T = [i64], body = #tf_type.func<@b, {}>, cond = #tf_type.func<@c, {}>, parallel_iterations = 1} : (tensor<f32>) -> (tensor<f32>)
  return
}

// -----

tfg.func @f(%p: tensor<i1>) {
  // expected-error @+1 {{from Operation tfg.yield to Operation tfg.IfRegion: successor operand type #0 'tensor<i1>' should match successor input type #0 'tensor<f32>'}}
  %y, %ctl = IfRegion %p then {
    yield(%p) : tensor<i1> // expected-note {{region branch point}}
  } else {
    yield(%p) : tensor<i1>
  } : (tensor<i1>) -> (tensor<f32>)
  return
}

// -----

tfg.func @f(%p: tensor<i1>) {
  // expected-error @+1 {{from Operation tfg.yield to Region #0: region branch point has 0 operands, but region successor needs 1 inputs}}
  %y, %ctl = WhileRegion(%p) {
  ^bb0(%a: tensor<i1>, %t: !tf_type.control):
    condition %a : tensor<i1> (%a) : tensor<i1>
  } do {
  ^bb0(%a: tensor<i1>, %t: !tf_type.control):
    yield // expected-note {{region branch point}}
  } {parallel_iterations = 1} : (tensor<i1>) -> (tensor<i1>)
  return
}

// -----

tfg.func @f(%i: tensor<i32>) {
  // expected-error @+1 {{branch region #1 is not terminated by a 'tfg.yield' op}}
  %ctl = CaseRegion %i { yield }, { %done = NoOp } : (tensor<i32>) -> ()
  return
}

// -----

tfg.func @f(%p: tensor<i1>) {
  // expected-error @+1 {{region #1 has 0 result(s) but preserved attributes has 1}}
  %ctl = IfRegion %p then { yield } else { yield } {else_region_attrs = #tfg.region_attrs<{} [] [{}]>} : (tensor<i1>) -> ()
  return
}

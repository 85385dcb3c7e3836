// RUN: tfg-opt --symbol-privatize=exclude=spared --symbol-dce %s | filecheck %s
// RUN: tfg-opt --tfg-lift-legacy-call --symbol-privatize --symbol-dce %s | filecheck %s --check-prefix=LIFTED

// CHECK: tfg.func private @used
// CHECK: tfg.func private @slope
// CHECK-NOT: tfg.func private
// CHECK: tfg.func @spared
// CHECK-NOT: tfg.func
// LIFTED: tfg.func private @slope
// LIFTED-NOT: @recursive
// LIFTED: tfg.func private @legacy
// LIFTED-NOT: @spared
// LIFTED: legacy name("call") {tfg.legacy_call = @legacy}
tfg.func @used() attributes {gradient = @slope} { return }
tfg.func @slope() { return }
tfg.func @recursive() {
  %ctl = Call {f = #tf_type.func<@recursive, {}>}
  return
}
tfg.func @legacy() { return }
tfg.func @spared() { return }
tfg.graph #tf_type.version<producer = 42, min_consumer = 0> {
  %c0 = Call {f = [#tf_type.func<@elsewhere, {inner = #tf_type.func<@used, {}>}>]}
  %c1 = legacy name("call")
}

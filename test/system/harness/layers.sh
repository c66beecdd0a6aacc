# shellcheck shell=bash
# The check of the layers refuses what it says that it does.

check_layers() { run "$TEST_TOP/maint/check-layers" src/netmod/link/*.c; }

test_circles_upward_includes_and_side_effects_are_refused() {
    mkdir -p src/netmod/link
    printf 'void vmi_low(void)\n{\n}\n' >src/netmod/link/low.c
    printf 'void vmi_high(void)\n{\n    vmi_low();\n}\n' >src/netmod/link/high.c
    check_layers
    assert_status 0
    printf 'void vmi_low(void)\n{\n    vmi_high();\n}\n' >src/netmod/link/low.c
    check_layers
    assert_status 1
    assert_contains stderr src/netmod/link/low
    printf '#include "netmod/protocol/protocol.h"\n    setenv("A", "B", 1);\n' >src/netmod/link/low.c
    check_layers
    assert_contains stdout 'netmod/link may not include netmod/protocol'
    assert_contains stdout 'only netmod/process may change the process'
}

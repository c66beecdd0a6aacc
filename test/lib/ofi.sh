# shellcheck shell=bash
# What the tests of the libfabric device share.
# shellcheck source=test/lib/rdma.sh
source "$TEST_TOP/test/lib/rdma.sh"

# playing PROVIDER RULE...: sets "${played[@]}" to options for mpirun. See ofi_rules.c for the rules.
playing() {
    local shim=$TEST_BUILD/test/unit/device/ofi_rules.so
    [[ -f $shim ]] || skip "make unit-programs builds $shim"
    # shellcheck disable=SC2034 # for the caller
    played=(-x "LD_PRELOAD=$shim" -x "OFI_PLAYS=$1" -x "OFI_RULES=${*:2}")
}

# on_two_hosts: as a test's first line. Its mpirun then starts a rank on each of two hosts.
on_two_hosts() {
    require_module ofi
    use_bed lab 1 2 0 10000
    # shellcheck disable=SC2317 # in place of the program
    mpirun() { on s1h1 mpirun -rsh "$LAB/on" -host s1h1,s1h2 "${@@Q}"; }
}

on_one_host() {
    require_module ofi
    use_bed netns
}

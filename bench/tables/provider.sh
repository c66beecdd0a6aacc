# shellcheck shell=bash
# Our libfabric provider beside libfabric's shm and tcp, under MPICH 5 and under Open MPI 5
# shellcheck source=test/lib/provider.sh
source "$BENCH_TOP/test/lib/provider.sh"

# Nothing can be fetched from inside the bed.
table() {
    "$BENCH_TOP/maint/fetch-software" mpich >/dev/null
    "$BENCH_TOP/maint/fetch-software" openmpi >/dev/null
    in_bed netns -- rows
}

# On TCP the first column is in the clear, as libfabric's is. vmi-tls is the default between hosts.
# Open MPI 5.0 takes no provider that reaches only this host, and tcp only beneath rxm.
rows() {
    local cases
    cases=$(echo latency/{8,1k,32k,256k} rate/8 bandwidth/{1k,16k,64k,4M})
    CONTENDERS=(vmi shm)
    measure mpich/shm "$cases" launch_over mpich auto
    CONTENDERS=(vmi vmi-tls tcp tcp:rxm)
    measure mpich/tcp "$cases" launch_over mpich tcp-only
    CONTENDERS=(vmi)
    measure openmpi/shm "$cases" launch_over openmpi auto
    CONTENDERS=(vmi vmi-tls tcp:rxm)
    measure openmpi/tcp "$cases" launch_over openmpi tcp-only
}

# launch_over mpich|openmpi SPECFILE CASE...: $MPI names the provider.
launch_over() {
    local prefix binary mpirun tls=wan
    [[ $2 == auto ]] || tls=off
    [[ $MPI != vmi-tls ]] || tls=all
    prefix=$("$BENCH_TOP/maint/fetch-software" "$1") || return
    binary=$(MPI=$1 program bench/programs/micro.c) || return
    over_provider "$1" "$prefix" "${MPI%-*}${SETTING:+;ofi_$SETTING}" 2 core
    FI_PROVIDER_PATH=$BENCH_PREFIX/lib/libfabric VMI_SPECFILE=$2 VMI_TLS=$tls \
        start_on '' "${mpirun[@]}" "$binary" "${@:3}"
}

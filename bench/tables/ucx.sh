# shellcheck shell=bash
# Our UCX device beside MPICH's UCX netmod, on the same UCX library and transports

table() { in_bed netns -- rows; }

rows() {
    local transport
    CONTENDERS=(vmi mpich:ucx)
    # shellcheck disable=SC2034 # read by launch
    VMI_OPTIONS['vmi']='-specfile ucx-only'
    for transport in sm tcp; do
        measure $transport "$(echo latency/{8,4k,32k,256k} rate/8 bandwidth/{1k,16k,64k,4M})" \
            launch_on $transport
    done
}

# launch_on sm|tcp CASE...
launch_on() {
    if [[ $MPI == vmi ]]; then
        UCX_TLS=self,$1 LD_LIBRARY_PATH=$(peers_ucx) launch shm 2 bench/programs/micro.c "${@:2}"
    else
        launch "${1/sm/shm}" 2 bench/programs/micro.c "${@:2}"
    fi
}

# A folder with the UCX that MPICH uses, and none of its other libraries.
peers_ucx() {
    mkdir -p "$BENCH_WORK/ucx"
    ln -sf "$CACHE"/peers/mpich/lib/{libuc[mpst].so.0,ucx} "$BENCH_WORK/ucx"
    echo "$BENCH_WORK/ucx"
}

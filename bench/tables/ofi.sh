# shellcheck shell=bash
# Our libfabric device beside MPICH's libfabric netmod, on the same libfabric and providers

table() { in_bed netns -- rows; }

rows() {
    local provider
    CONTENDERS=(vmi mpich:ofi)
    # shellcheck disable=SC2034 # read by launch
    VMI_OPTIONS['vmi']='-specfile ofi-only'
    for provider in shm tcp; do
        measure $provider "$(echo latency/{8,4k,32k,256k} rate/8 bandwidth/{1k,16k,64k,4M})" \
            launch_on $provider
    done
}

# launch_on PROVIDER CASE...: to MPICH, "tcp" means that its own shared memory is left out.
launch_on() {
    local micro transport=tcp
    micro=$(program bench/programs/micro.c) || return
    [[ $MPI != vmi ]] || transport=shm
    launch $transport 2 env "FI_PROVIDER=$1" "LD_PRELOAD=$CACHE/peers/mpich/lib/libfabric.so.1" \
        "$micro" "${@:2}"
}

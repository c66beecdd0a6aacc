# shellcheck shell=bash
# How to compile for the contender $MPI, and how to start it with its best settings.
# shellcheck source=test/lib/processes.sh
source "$BENCH_TOP/test/lib/processes.sh"

mpi_prefix() {
    if [[ $MPI == vmi* ]]; then echo "$BENCH_PREFIX"; else echo "$CACHE/peers/$MPI"; fi
}

# program FILE: prints the path of FILE (as in bench/programs/micro.c) compiled for $MPI. Every
# contender gets the same compiler and flags.
program() {
    local prefix binary
    prefix=$(mpi_prefix) binary=$BENCH_WORK/bin/${MPI%%-*}/$(basename "$1" .c)
    if [[ ! -x $binary ]]; then
        mkdir -p "${binary%/*}"
        cc -O2 -D_GNU_SOURCE -I"$prefix/include" -I"$BENCH_TOP/bench/programs" "$BENCH_TOP/$1" \
            -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -lmpi -lm -o "$binary" || return
    fi
    echo "$binary"
}

# launch shm|tcp|tls RANKS PROGRAM [ARGUMENT...]     on this host; only we have tls
# launch lab HOST[:RANKS],... PROGRAM [ARGUMENT...]  in the lab bed; for us, one subjob a site
# PROGRAM is a C file of the project, or a path.
launch() {
    local transport=$1 hosts='' ranks=$2 binary=$3 prefix status=0 entry
    shift 3
    [[ $binary != *.c ]] || binary=$(program "$binary") || return
    if [[ $transport == lab ]]; then
        for entry in ${ranks//,/ }; do
            [[ $entry == *:* ]] || entry+=:1
            hosts+=${hosts:+,}$entry
        done
        ranks=$(count_ranks "$hosts")
    fi
    # Lab hosts share the cores, though each takes them for its own. nproc obeys OMP_NUM_THREADS.
    local crowded=$((ranks > $(OMP_NUM_THREADS='' nproc))) binding=core
    [[ ! $hosts ]] && ((!crowded)) || binding=none
    prefix=$(mpi_prefix)
    TEST_MARK=$BENCH_WORK "launch_${MPI%%-*}" "$binary" "$@" || status=$?
    ((status == 0)) || end_marked_processes "$BENCH_WORK"
    return $status
}

count_ranks() { tr , '\n' <<<"$1" | awk -F: '{ sum += $2 } END { print sum }'; }

# start_on HOST_LIST COMMAND...: runs COMMAND on the first of the hosts, or here if there is none.
start_on() {
    local seconds=$TIME_LIMIT
    [[ ! $BENCH_DISTANCE ]] || ((seconds *= 5))
    local command=(timeout -k 2 "$seconds" "${@:2}")
    if [[ $1 ]]; then on "${1%%:*}" exec "${command[@]@Q}"; else "${command[@]}"; fi
}

launch_vmi() {
    local options
    read -ra options <<<"${VMI_OPTIONS[$MPI]:-} $BENCH_OPTIONS"
    case $transport in
    tcp) options+=(-specfile tcp-only) ;;
    tls) options+=(-specfile tcp-only -tls all) ;;
    lab)
        launch_vmi_sites -rsh "$LAB/on" -bind-to none "${options[@]}" "$@"
        return
        ;;
    esac
    start_on '' "$prefix/bin/mpirun" -np "$ranks" "${options[@]}" "$@"
}

launch_vmi_sites() {
    local site own grid=() root=(-grid-root) pids=() pid status=0
    if [[ $(tr , '\n' <<<"$hosts" | cut -dh -f1 | sort -u | wc -l) != 1 ]]; then
        start_lab_crm
        grid=(-grid-procs "$ranks" -grid-crm s1h1 -key "bench$SRANDOM")
    else
        root=()
    fi
    for site in $(tr , '\n' <<<"$hosts" | cut -dh -f1 | awk '!seen[$0]++'); do
        own=$(tr , '\n' <<<"$hosts" | grep "^${site}h" | paste -sd,)
        start_on "$own" "$prefix/bin/mpirun" -np "$(count_ranks "$own")" -host "$own" \
            -site "$site" "${grid[@]}" "${root[@]}" "$@" &
        pids+=($!) root=()
    done
    for pid in "${pids[@]}"; do
        wait "$pid" || status=$?
    done
    return $status
}

# One CRM, on s1h1, lasts as long as the bed.
start_lab_crm() {
    local tries
    if [[ ! -e $LAB/crm.log ]]; then
        TEST_MARK='' on s1h1 "exec '$prefix/bin/vmi_crm'" &>"$LAB/crm.log" &
    fi
    for ((tries = 0; tries < 500; tries++)); do
        [[ ! $(on s1h1 ss -Hltn sport = 7777) ]] || return 0
        sleep 0.02
    done
    die "the CRM did not start: $(<"$LAB/crm.log")"
}

# Settings: its own ob1 transports, or ucx.
launch_openmpi() {
    local options=(--allow-run-as-root --oversubscribe -np "$ranks" --bind-to "$binding"
        --mca mpi_yield_when_idle "$crowded") devices
    case $transport in
    shm) devices=self,sm ;;
    tcp) devices=self,tcp options+=(--mca btl_tcp_if_include lo) ;;
    lab)
        devices=self,sm,tcp
        options+=(--prefix "$prefix" --host "$hosts" --mca plm_ssh_agent "$LAB/on"
            --mca plm_ssh_no_tree_spawn 1)
        ;;
    esac
    if [[ $SETTING == ucx ]]; then
        options+=(--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl self
            -x "UCX_TLS=$devices")
    else
        options+=(--mca pml ob1 --mca btl "$devices" --mca osc ^ucx)
    fi
    start_on "$hosts" "$prefix/bin/mpirun" "${options[@]}" "$@"
}

# Settings: its own shared memory with single copies and UCX's TCP, ucx for both, or ofi's TCP.
launch_mpich() {
    local options=(-np "$ranks" -bind-to "$binding") devices=self,sm netmod=ucx
    local settings=(MPIR_CVAR_CH4_CMA_ENABLE=1)
    [[ $SETTING != ofi ]] || netmod=ofi settings+=(FI_PROVIDER=tcp)
    [[ $SETTING != ucx && $transport != tcp ]] || settings+=(MPIR_CVAR_NOLOCAL=1)
    ((!crowded)) || settings+=(MPIR_CVAR_POLLS_BEFORE_YIELD=1)
    case $transport in
    tcp) devices=self,tcp ;;
    lab) devices=self,tcp options+=(-hosts "$hosts" -launcher ssh -launcher-exec "$LAB/on") ;;
    esac
    start_on "$hosts" env "${settings[@]}" "MPIR_CVAR_CH4_NETMOD=$netmod" "UCX_TLS=$devices" \
        "$prefix/bin/mpiexec" "${options[@]}" "$@"
}

# On a crowded host it does far better if it naps between polls.
launch_mvapich() { MPIR_CVAR_ENABLE_HEAVY_YIELD=$crowded launch_mpich "$@"; }

# launch_binary TRANSPORT PLACES PATH [ARGUMENT...]: as launch, for a program that was linked with
# another MPI of the contender's ABI.
launch_binary() {
    if [[ $MPI == vmi* ]]; then
        BENCH_OPTIONS+=' -preload' launch "$@"
    else
        launch "$1" "$2" env "LD_PRELOAD=$(mpi_prefix)/lib/libmpi.so" "${@:3}"
    fi
}

# time_empty_job RANKS CASE
time_empty_job() {
    local binary
    binary=$(program bench/programs/empty.c) && report_duration "$2" launch shm "$1" "$binary"
}

# use_congestion_control NAME HOST,...: in the lab. Fails if the kernel has no such one.
use_congestion_control() {
    local host
    for host in ${2//,/ }; do
        on "$host" "ip route change \$(ip route show default | cut -d' ' -f1-5) congctl $1" || return
    done
}

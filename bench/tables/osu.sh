# shellcheck shell=bash
# OSU's micro-benchmarks for host memory, on two ranks, at every power of two up to 1 MiB

# The programs are those in $OSU, built for MPICH's ABI, and in $OSU_OPENMPI, if that is set.
table() {
    local folder
    OSU=${OSU:-$("$BENCH_TOP/maint/fetch-software" mvapich)/libexec/osu-micro-benchmarks/mpi}
    export OSU
    for folder in "$OSU" ${OSU_OPENMPI:+"$OSU_OPENMPI"}; do
        [[ $folder == /* && -d $folder/pt2pt ]] || die "$folder is not the absolute path of OSU's programs"
    done
    MPI=vmi build_reporter mpich
    if [[ ${OSU_OPENMPI:-} ]]; then
        "$BENCH_TOP/maint/fetch-software" openmpi >/dev/null
        MPI=openmpi build_reporter openmpi
    fi
    in_bed netns -- rows
}

build_reporter() {
    cc -O2 -D_GNU_SOURCE -shared -fPIC -I"$(mpi_prefix)/include" \
        "$BENCH_TOP/bench/programs/report_distance.c" -o "report_distance-$1.so"
}

# Left out are those that need more ranks or hosts, and those that time start-up.
rows() {
    local transport program name
    for transport in shm tcp; do
        compare_over $transport
        [[ ${OSU_OPENMPI:-} ]] || leave_out_openmpi
        for program in "$OSU"/{pt2pt,pt2pt/persistent,one-sided,collective}/osu_*; do
            name=${program##*/osu_}
            [[ $name != *neighbor* ]] || continue
            local distance=$BENCH_DISTANCE
            measure "$transport/$name" "$(sizes_of "$name")" run_osu $transport "${program#"$OSU"/}"
        done
    done
}

sizes_of() {
    case $1 in
    *barrier*) echo 0 ;;
    fop_latency | cas_latency) echo 1 ;;
    *reduce_scatter*) powers_of_two_from 8 ;;
    *reduce*) powers_of_two_from 4 ;;
    *) powers_of_two_from 1 ;;
    esac
}

powers_of_two_from() { awk -v "size=$1" 'BEGIN { for (; size <= 2^20; size *= 2) print size }'; }

# run_osu TRANSPORT PROGRAM SIZE...
run_osu() {
    local options=(-m "$3:${*: -1}") unit=us
    case $2 in
    *barrier* | *fop_latency | *cas_latency) options=() ;;
    # Its threads race to change the count of iterations at 16 KiB, and then it hangs.
    *latency_mt) options+=(-i 100 -x 10) ;;
    *bw*) unit=MB/s ;;
    esac
    # Open MPI reaches a window that it has allocated through shared memory, whatever its transports.
    [[ $1/$2 != tcp/one-sided/* ]] || options+=(-w create)
    run_at_distance "$1" "$2" "${options[@]}" || [[ $2 == *latency_mt ]] || return # no MPI_Finalize
    awk -v unit=$unit -v "sizes= ${*:3} " '
        $1 ~ /^[0-9]+\.[0-9]+$/ { print "result", 0, $1, unit }
        index(sizes, " " $1 " ") { print "result", $1, $2, unit }' osu.out
}

# run_at_distance TRANSPORT PROGRAM OPTION...: writes osu.out. Without -distance, a program's first
# run sets the distance that its others wait for. The best of the peers would be whichever strayed
# to near, so a run that strays is made again.
run_at_distance() {
    local seen status tries abi=mpich folder=$OSU
    [[ $MPI != openmpi ]] || abi=openmpi folder=$OSU_OPENMPI
    for ((tries = 4; tries > 0; tries--)); do
        status=0
        # shellcheck disable=SC2016 # for the rank's shell
        launch_binary "$1" 2 env "BENCH_DISTANCE=$distance" sh -c 'LD_PRELOAD=$0:$LD_PRELOAD exec "$@"' \
            "$BENCH_WORK/report_distance-$abi.so" "$folder/$2" "${@:3}" >osu.out || status=$?
        seen=$(sed -n 's/^distance //p' osu.out | sort -u)
        [[ $distance || $seen == far?near ]] || distance=$seen
        [[ $seen && $seen != "$distance" ]] || return $status
    done
    echo "$MPI" >>astray
    return $status
}

after_table() {
    awk '$3 == "vmi" { ours[$1] = $4; is_rate[$1] = $2 ~ /\/s$/; next }
        $4 > 0 { speed = $2 ~ /\/s$/ ? $4 : 1 / $4; if (speed > best[$1]) best[$1] = speed }
        END {
            for (row in ours)
                if (row in best && ours[row] > 0) {
                    gain = (is_rate[row] ? ours[row] : 1 / ours[row]) / best[row]
                    rows++; under += gain < 0.85; logs += log(gain)
                }
            if (rows)
                printf "\nOur speed is %.2f times that of the best peer, as a geometric mean. " \
                    "It is under 0.85 times in %d of %d rows.\n", exp(logs / rows), under, rows
        }' "$MEDIANS"
    [[ ! -e astray ]] || echo "$(wc -l <astray) runs began or ended at another distance than their program's."
}

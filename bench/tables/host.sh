# shellcheck shell=bash
# One host: point to point, Allreduce, more ranks than cores, and start-up

table() { in_bed netns -- rows; }

rows() {
    local micro=bench/programs/micro.c ranks size
    compare_over shm
    measure shm 'latency/8 latency/1k latency/16k latency/256k rewritten/256k rewritten/1M rate/8
        bandwidth/64k bandwidth/4M buffers/64k buffers/4M allreduce/8 allreduce/1M' \
        launch shm 2 $micro
    for size in 512 2k; do
        measure shm first/$size launch shm 2 $micro
    done
    measure shm-8-ranks allreduce/8 launch shm 8 $micro
    CONTENDERS=(vmi openmpi mpich mvapich)
    for ranks in 2 64; do
        measure "shm-$ranks-ranks" start-up time_empty_job $ranks
    done
    compare_over tcp
    measure tcp 'latency/8 latency/32k latency/256k rate/8 bandwidth/32k bandwidth/64k bandwidth/4M
        buffers/64k buffers/4M allreduce/1M' launch tcp 2 $micro
    CONTENDERS=(vmi)
    measure tls 'latency/8 rate/8 bandwidth/4M' launch tls 2 $micro
    measure tls cipher-alone time_cipher
}

time_cipher() {
    openssl speed -mr -seconds 1 -bytes 16384 -evp aes-128-gcm |
        awk -F: '$1 == "+F" { print "result cipher-alone", $4 / 1e9, "GB/s" }'
}

# Each byte costs a core its time in the socket, plus its time in the cipher.
after_table() {
    awk '$3 == "vmi" { rate[$1] = $4 } END {
        plain = rate["tcp/bandwidth/4M"]; cipher = rate["tls/cipher-alone"]
        if (plain && cipher && rate["tls/bandwidth/4M"])
            printf "\nTLS reaches %.0f%% of what the plain socket and the cipher together allow.\n",
                100 * rate["tls/bandwidth/4M"] * (1 / plain + 1 / cipher) }' "$MEDIANS"
}

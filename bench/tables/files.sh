# shellcheck shell=bash
# A file at one of two sites, across a 200 Mbit/s link with a round trip of 50 ms

table() { in_bed lab 2 1 25 200 -- rows; }

rows() {
    local ranks
    TIME_LIMIT=180
    for ranks in 4 64; do
        measure $ranks-ranks-a-site 'write-all/1M/64M write-all/4k/64M write-all/8/64M
            write/1M/64M read-all/1M/64M read-all/4k/64M ordered/64' \
            launch lab s1h1:$ranks,s2h1:$ranks bench/programs/files.c
    done
}

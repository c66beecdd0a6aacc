# shellcheck shell=bash
# Collectives on one host, called in a loop

table() { in_bed netns -- rows; }

rows() {
    local program=bench/programs/collectives.c
    compare_over shm
    measure 2-ranks "barrier $(echo \
        {bcast,reduce,allreduce,scan,reduce-scatter,gather,scatter,allgather,alltoall}/{8,16k,1M})" \
        launch shm 2 $program
    measure 8-ranks "barrier $(echo {bcast,allreduce,allgather,alltoall}/{8,64k})" \
        launch shm 8 $program
}

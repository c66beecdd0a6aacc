/* adapters.so: preloaded into a job, it gives each host three InfiniBand adapters, and a faster one
 * that has no shared receive queue. The first of each table of keys is a limited member's. */
#include "adapters.h"

__attribute__((constructor)) static void set_the_stage(void)
{
    static const char rate[] = "400 Gb/sec (4X NDR)";
    play = (struct play){
        .adapters = {
            {"irdma0", "0000:01:00.0", .rate = "800 Gb/sec (8X NDR)", .lacks_shared_queue = true},
            {"mlx5_2", "0000:40:00.0", "0-999", rate, .keys = {0x7fff, 0x8012}},
            {"mlx5_1", "0000:30:00.0", "0-999", rate, .keys = {0x7fff, 0x8012}},
            {"mlx5_0", "0000:20:00.0", "1000", rate, .keys = {0x7fff, 0x8012}},
        }};
}

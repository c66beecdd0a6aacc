/* An allocator module that deals ranks to the sites in turn, a few at a time:
 *
 *     cc -shared -fPIC -I PREFIX/include round_robin_allocator.c -o round_robin.so
 *     echo 'deal:round_robin.so:hand=2' >allocators
 *     vmi_crm -allocators allocators
 *     mpirun -allocator-uri deal ...          # or deal:hand=4
 */
#include <vmi_allocator.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long hand = 1;

static int read_arguments(int argc, char *argv[])
{
    static const char key[] = "hand=";
    for (int i = 1; i < argc; i++) {
        char *end = NULL;
        if (strncmp(argv[i], key, strlen(key)) != 0)
            return 1;
        hand = strtol(argv[i] + strlen(key), &end, 10);
        if (*end || hand < 1 || hand > 1000000)
            return 1;
    }
    return 0;
}

int VMI_Grid_AllocatorInit(int argc, char *argv[])
{
    return read_arguments(argc, argv);
}

int VMI_Grid_Allocate(PCRM_JOB job, int argc, char *argv[])
{
    if (read_arguments(argc, argv) != 0) {
        snprintf(job->message, sizeof job->message, "the only argument is hand=N, with N from 1");
        return 1;
    }
    int rank = 0;
    for (long first = 0; rank < (int) job->size; first += hand)
        for (CRM_SUBJOB *subjob = job->subjobs; subjob < job->subjobs + job->subjob_count; subjob++)
            for (long slot = first; slot < first + hand && slot < (long) subjob->size; slot++)
                subjob->ranks[slot] = rank++;
    return 0;
}

int VMI_Grid_AllocatorTerminate(void)
{
    return 0;
}

char *VMI_Grid_AllocatorName(void)
{
    static char name[] = "round robin, version 1";
    return name;
}

/* The interface of a vmi_crm allocator module, which decides where a grid job's ranks run.
 *
 * A module is a shared object that defines the four functions below:
 *     cc -shared -fPIC -I PREFIX/include mine.c -o mine.so
 * For each job the CRM starts a process, which loads the module and calls Init, Allocate and
 * Terminate, so nothing is kept from one job to the next. The process has 30 s. */
#ifndef VMI_GRID_ALLOCATOR_VMI_ALLOCATOR_H
#define VMI_GRID_ALLOCATOR_VMI_ALLOCATOR_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions only add members at the end of CRM_JOB. */
#define VMI_ALLOCATOR_VERSION 1

/* One mpirun. Its slots fill its hosts in order. */
typedef struct CRM_SUBJOB {
    const char *site;
    uint32_t size;
    uint32_t host_count;
    const uint32_t *host_sizes;
    int *ranks; /* the module's answer: a rank for each of the size slots */
} CRM_SUBJOB;

/* Bytes that the application itself sent. A pair may appear more than once. */
typedef struct CRM_EDGE {
    uint32_t sender, receiver;
    uint64_t bytes;
} CRM_EDGE;

typedef struct CRM_JOB {
    unsigned version;
    const char *key, *user, *program, *arguments;
    uint32_t size;
    /* The first must hold rank 0. If the module puts it elsewhere, the CRM exchanges it with the
     * first subjob's first slot. The others are in order of arrival. */
    uint32_t subjob_count;
    CRM_SUBJOB *subjobs;
    /* The newest earlier run that a subjob found in its own profile store; or 0, and no edges. */
    uint64_t profile_id;
    size_t edge_count;
    const CRM_EDGE *edges;
    /* For the user: why the module failed, or a remark if it did not. */
    char message[512];
} CRM_JOB, *PCRM_JOB;

#define VMI_ALLOCATOR_EXPORT __attribute__((visibility("default")))

/* Each returns 0 for success. argv[0] is the allocator's name, and the rest are the arguments,
 * split at '?' and white space: from the allocators file for Init, from the URI for Allocate. */
VMI_ALLOCATOR_EXPORT int VMI_Grid_AllocatorInit(int argc, char *argv[]);
/* Gives each rank from 0 to job->size - 1 to exactly one slot. */
VMI_ALLOCATOR_EXPORT int VMI_Grid_Allocate(PCRM_JOB job, int argc, char *argv[]);
VMI_ALLOCATOR_EXPORT int VMI_Grid_AllocatorTerminate(void);
/* A name and version, for vmi_crm_query. */
VMI_ALLOCATOR_EXPORT char *VMI_Grid_AllocatorName(void);

#ifdef __cplusplus
}
#endif

#endif

/* An allocator module that crashes if it is given an argument, and else answers nothing. */
#include <signal.h>
#include <vmi_allocator.h>

int VMI_Grid_AllocatorInit(int argc, char *argv[])
{
    return argv[argc] != NULL;
}

int VMI_Grid_Allocate(PCRM_JOB job, int argc, char *argv[])
{
    if (argc > 1)
        raise(SIGSEGV);
    return job->version != VMI_ALLOCATOR_VERSION || argv[argc] != NULL;
}

int VMI_Grid_AllocatorTerminate(void)
{
    return 0;
}

char *VMI_Grid_AllocatorName(void)
{
    return "bad";
}

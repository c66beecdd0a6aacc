#include "netmod/ch4/postponed.h"

#include "util/memory.h"

static struct {
    MPI_Datatype *types;
    size_t count;
    struct vmi_progress_hook releaser;
} postponed;

static unsigned release_types(struct vmi_progress_hook *hook VMI_UNUSED)
{
    unsigned released = 0;
    for (; postponed.count > 0 && !vmi_progress_is_running(vmi_ch4.engine); released++) {
        MPI_Datatype datatype = postponed.types[--postponed.count];
        MPIR_Datatype_release_if_not_builtin(datatype);
    }
    return released;
}

bool vmi_ch4_postpone_type_free(MPI_Datatype datatype)
{
    if (!vmi_ch4.engine || !vmi_progress_is_running(vmi_ch4.engine))
        return false;
    MPIR_Datatype_add_ref_if_not_builtin(datatype);
    postponed.types = vmi_reallocate(postponed.types, postponed.count + 1, sizeof datatype);
    postponed.types[postponed.count++] = datatype;
    if (!postponed.releaser.run) {
        postponed.releaser.run = release_types;
        vmi_progress_add_hook(vmi_ch4.engine, &postponed.releaser);
    }
    return true;
}

void vmi_ch4_postponed_stop(void)
{
    release_types(NULL);
    free(postponed.types);
    memset(&postponed, 0, sizeof postponed);
}

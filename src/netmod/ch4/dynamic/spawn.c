/* MPI_Comm_spawn, through the launcher. MPICH then joins parents and children by a port. */
#include "netmod/ch4/glue.h"

#include "util/log.h"
#include "util/memory.h"

static const char *info_value(MPIR_Info *info, const char *key)
{
    return info ? MPIR_Info_lookup(info, key) : NULL;
}

/* The one value that MPICH hands on is the parent's port. */
int MPIR_pmi_spawn_multiple(int count, char *commands[], char **argvs[], const int maxprocs[],
                            MPIR_Info *info_ptrs[], int num_preput_keyval VMI_UNUSED,
                            struct MPIR_PMI_KEYVAL *preput_keyvals, int *pmi_errcodes VMI_UNUSED)
{
    struct vmi_spawn_program *programs = vmi_allocate_zeroed((size_t) count, sizeof *programs);
    for (int index = 0; index < count; index++) {
        MPIR_Info *info = info_ptrs ? info_ptrs[index] : NULL;
        programs[index] = (struct vmi_spawn_program){.command = commands[index],
                                                     .arguments = argvs ? argvs[index] : NULL,
                                                     .count = (uint32_t) maxprocs[index],
                                                     .directory = info_value(info, "wdir"),
                                                     .hosts = info_value(info, "host"),
                                                     .path = info_value(info, "path")};
    }
    struct vmi_error error;
    vmi_status status = vmi_job_spawn(programs, (size_t) count, preput_keyvals->val, &error);
    free(programs);
    if (status == VMI_OK)
        return MPI_SUCCESS;
    /* MPICH replaces our error by one that names no cause. */
    vmi_log(VMI_LOG_ALWAYS, "MPI_Comm_spawn failed: %s", error.text);
    return vmi_ch4_error(MPI_ERR_SPAWN, error.text);
}

int MPIR_pmi_kvs_parent_get(const char *key, char *val, int val_size)
{
    if (strcmp(key, MPIDI_PARENT_PORT_KVSKEY) != 0 || !vmi_job_parent_port())
        return vmi_ch4_error(MPI_ERR_INTERN, "the launcher holds no such value");
    snprintf(val, (size_t) val_size, "%s", vmi_job_parent_port());
    return MPI_SUCCESS;
}

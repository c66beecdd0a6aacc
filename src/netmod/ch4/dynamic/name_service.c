/* MPI_Publish_name and its kin, through the launcher. */
#include "netmod/ch4/glue.h"

#include <namepub.h>

static int name_error(vmi_status status, int error_class, const struct vmi_error *error)
{
    if (status == VMI_OK)
        return MPI_SUCCESS;
    return vmi_ch4_error(status == VMI_NOT_FOUND || status == VMI_REFUSED ? error_class
                                                                          : MPI_ERR_OTHER,
                         error->text);
}

/* The name service keeps no state here, but MPICH wants a handle that is not NULL. */
int MPID_NS_Create(const MPIR_Info *info VMI_UNUSED, MPID_NS_Handle *handle)
{
    *handle = (MPID_NS_Handle) &vmi_ch4;
    return MPI_SUCCESS;
}

int MPID_NS_Free(MPID_NS_Handle *handle)
{
    *handle = NULL;
    return MPI_SUCCESS;
}

int MPID_NS_Publish(MPID_NS_Handle handle VMI_UNUSED, const MPIR_Info *info VMI_UNUSED,
                    const char service_name[], const char port[])
{
    struct vmi_error error;
    return name_error(vmi_job_publish(service_name, port, &error), MPI_ERR_SERVICE, &error);
}

int MPID_NS_Lookup(MPID_NS_Handle handle VMI_UNUSED, const MPIR_Info *info VMI_UNUSED,
                   const char service_name[], char port[])
{
    struct vmi_error error;
    char *found = NULL;
    vmi_status status = vmi_job_lookup(service_name, &found, &error);
    if (status == VMI_OK) {
        snprintf(port, MPI_MAX_PORT_NAME, "%s", found);
        free(found);
    }
    return name_error(status, MPI_ERR_NAME, &error);
}

int MPID_NS_Unpublish(MPID_NS_Handle handle VMI_UNUSED, const MPIR_Info *info VMI_UNUSED,
                      const char service_name[])
{
    struct vmi_error error;
    return name_error(vmi_job_unpublish(service_name, &error), MPI_ERR_SERVICE, &error);
}

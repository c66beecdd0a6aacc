/* Finds out on which hosts a path names the same file as at rank 0. */
#ifndef VMI_NETMOD_CH4_IO_SHARED_FILE_H
#define VMI_NETMOD_CH4_IO_SHARED_FILE_H

#include "netmod/ch4/glue.h"

struct vmi_file_reach {
    bool any_forwards; /* some host does not have the file */
    bool is_direct;    /* this one does */
    bool leads_host;   /* no lower rank is on it */
    int site;          /* the lowest rank at this site */
};

/* Collective. */
struct vmi_file_reach vmi_file_find_reach(MPI_Comm comm, const char *path, bool writes);

#endif

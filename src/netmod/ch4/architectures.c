#include "netmod/ch4/architectures.h"

#include "netmod/ch4/dynamic/guests.h"
#include "netmod/connect/contact.h"
#include "util/memory.h"

#include <float.h>

bool vmi_ch4_has_unlike_peers;
static uint8_t *digits_of_host;

void vmi_ch4_architectures_start(void)
{
    const struct vmi_roster *roster = &vmi_ch4.job->roster;
    free(digits_of_host);
    digits_of_host = vmi_allocate_zeroed(roster->host_count, sizeof *digits_of_host);
    digits_of_host[roster->host_of_rank[roster->rank]] = LDBL_MANT_DIG;
    vmi_ch4_has_unlike_peers = false;
    for (uint32_t rank = 0; rank < roster->size; rank++) {
        uint8_t *digits = &digits_of_host[roster->host_of_rank[rank]];
        if (*digits == 0)
            *digits = vmi_ch4_traits_of(rank).long_double_digits;
        vmi_ch4_has_unlike_peers |= *digits != LDBL_MANT_DIG;
    }
}

static bool is_unlike(const struct vmi_peer *peer)
{
    if (!peer->is_guest)
        return digits_of_host[peer->host] != LDBL_MANT_DIG;
    struct vmi_reader address = vmi_reader_of(peer->address.bytes, peer->address.size);
    struct vmi_contact contact;
    struct vmi_error error;
    return vmi_contact_read(&address, &contact, &error) == VMI_OK &&
           contact.long_double_digits != LDBL_MANT_DIG;
}

bool vmi_ch4_architectures_meet(const struct vmi_peer *guest)
{
    bool differs = is_unlike(guest);
    vmi_ch4_has_unlike_peers |= differs;
    return differs;
}

/* The name of a predefined datatype with a long double that this one is built from, or NULL. */
static const char *long_double_in(MPI_Datatype datatype)
{
    if (datatype == MPI_LONG_DOUBLE)
        return "MPI_LONG_DOUBLE";
    if (datatype == MPI_LONG_DOUBLE_INT)
        return "MPI_LONG_DOUBLE_INT";
    if (datatype == MPI_C_LONG_DOUBLE_COMPLEX)
        return "MPI_C_LONG_DOUBLE_COMPLEX";
    if (datatype == MPI_CXX_LONG_DOUBLE_COMPLEX)
        return "MPI_CXX_LONG_DOUBLE_COMPLEX";
    if (MPIR_DATATYPE_IS_PREDEFINED(datatype))
        return NULL;
    MPIR_Datatype *derived;
    MPIR_Datatype_get_ptr(datatype, derived);
    if (derived->basic_type != MPI_DATATYPE_NULL && derived->basic_type != datatype)
        return long_double_in(derived->basic_type);
    if (!derived->contents)
        return NULL;
    int *integers;
    MPI_Aint *addresses, *counts;
    MPI_Datatype *parts;
    const char *found = NULL;
    MPIR_Datatype_access_contents(derived->contents, &integers, &addresses, &counts, &parts);
    for (MPI_Aint i = 0; i < derived->contents->nr_types && !found; i++)
        found = long_double_in(parts[i]);
    return found;
}

static bool has_unlike_member(MPIR_Comm *comm)
{
    for (int rank = 0; rank < comm->remote_size; rank++)
        if (is_unlike(vmi_ch4_peer(comm, rank)))
            return true;
    for (int rank = 0; comm->comm_kind == MPIR_COMM_KIND__INTERCOMM && rank < comm->local_size;
         rank++) {
        uint64_t id = 0;
        MPID_Comm_get_lpid(comm, rank, &id, false);
        if (is_unlike(vmi_ch4_peer_of_id(id)))
            return true;
    }
    return false;
}

int vmi_ch4_check_portable(MPI_Datatype datatype, MPIR_Comm *comm)
{
    const char *found = long_double_in(datatype);
    if (!found || !has_unlike_member(comm))
        return MPI_SUCCESS;
    struct vmi_error error;
    vmi_error_set(&error,
                  "%s differs between the processors in this communicator, such as x86-64 and "
                  "aarch64. Use MPI_DOUBLE, or MPI_Pack_external",
                  found);
    return vmi_ch4_error(MPI_ERR_TYPE, error.text);
}

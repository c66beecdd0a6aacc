#include "netmod/ch4/glue.h"

#include "util/log.h"

struct vmi_ch4 vmi_ch4;

int vmi_ch4_error(int error_class, const char *text)
{
    return MPIR_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, __func__, __LINE__, error_class,
                                "**fail", "**fail %s", text);
}

VMI_NOINLINE int vmi_ch4_out_of_requests(void)
{
    return MPIR_Err_create_code(MPI_SUCCESS, MPIR_ERR_RECOVERABLE, __func__, __LINE__,
                                MPIX_ERR_NOREQ, "**nomemreq", NULL);
}

VMI_NOINLINE struct vmi_peer *vmi_ch4_first_use(MPIDI_av_entry_t *address)
{
    ptrdiff_t rank = address - MPIDIU_get_av_table(0)->table;
    return address->netmod.vmi.peer = vmi_links_peer(vmi_ch4.links, (uint32_t) rank);
}

void vmi_ch4_on_blocking_received(struct vmi_receive *receive)
{
    receive->done = NULL;
}

struct vmi_ch4_traits vmi_ch4_traits_of(uint32_t rank)
{
    struct vmi_writer address = {0};
    struct vmi_error error;
    struct vmi_ch4_traits traits;
    if (vmi_job_fetch_address(rank, &address, &error) != VMI_OK)
        vmi_fatal("%s", error.text);
    if (address.size < sizeof traits)
        vmi_fatal("rank %u runs another version of the library", rank);
    memcpy(&traits, address.bytes + address.size - sizeof traits, sizeof traits);
    vmi_writer_free(&address);
    return traits;
}

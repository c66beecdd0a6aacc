/* ROMIO keeps the shared file pointer in a second file, under a lock. That of a forwarded file is a
 * number at its server, which any rank moves in one round trip. */
#include "netmod/ch4/io/romio.h"

VMI_WRAP(ADIO_Get_shared_fp, romio_advance_pointer, vmi_file_advance_pointer);
VMI_WRAP(ADIO_Set_shared_fp, romio_set_pointer, vmi_file_set_pointer);
VMI_WRAP(ADIO_Set_view, romio_set_view, vmi_file_set_view);

void vmi_file_advance_pointer(ADIO_File romio, ADIO_Offset step, ADIO_Offset *before, int *error)
{
    if (!vmi_file_of(romio)) {
        romio_advance_pointer(romio, step, before, error);
        return;
    }
    const struct vmi_file_request request = {VMI_FILE_ADVANCE_POINTER,
                                             .range.size = (uint64_t) step};
    const struct vmi_file_reply reply = vmi_file_ask(vmi_file_of(romio)->server, request);
    *before = (ADIO_Offset) reply.value;
    *error = ADIOI_Err_create_code(__func__, romio->filename, reply.error);
}

void vmi_file_set_pointer(ADIO_File romio, ADIO_Offset position, int *error)
{
    if (!vmi_file_of(romio)) {
        romio_set_pointer(romio, position, error);
        return;
    }
    const struct vmi_file_request request = {VMI_FILE_SET_POINTER,
                                             .range.offset = (uint64_t) position};
    *error = ADIOI_Err_create_code(__func__, romio->filename,
                                   vmi_file_ask(vmi_file_of(romio)->server, request).error);
}

/* All ranks meet inside ROMIO's function, and again after this one. */
void vmi_file_set_view(ADIO_File romio, ADIO_Offset start, MPI_Datatype element, MPI_Datatype tile,
                       MPI_Info info, int *error)
{
    romio_set_view(romio, start, element, tile, info, error);
    if (*error == MPI_SUCCESS && vmi_file_of(romio) && vmi_file_of(romio)->served)
        vmi_file_set_pointer(romio, 0, error);
}

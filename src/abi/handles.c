/* The predefined handles, and handles as integers. */
#include "abi/handles.h"

#include "abi/entry.h"

/* The standard keeps the integers below this for predefined handles. */
enum { FIRST_FILE_INTEGER = 4096 };

#define ROW(name, value) [value] = MPI_##name,
#define ROWS(kind, LIST) VMI_ABI_##LIST(ROW)
const int vmi_abi_native_handles[VMI_ABI_PREDEFINED_HANDLES] = {VMI_ABI_HANDLE_KINDS(ROWS)};

#define AS_INTEGER(Kind)                                                                           \
    VMI_ABI_FUNCTION(int, Kind##_toint, (vmi_abi_handle handle))                                   \
    {                                                                                              \
        return (int) handle;                                                                       \
    }                                                                                              \
    VMI_ABI_FUNCTION(vmi_abi_handle, Kind##_fromint, (int integer))                                \
    {                                                                                              \
        return (unsigned) integer;                                                                 \
    }

AS_INTEGER(Comm)
AS_INTEGER(Errhandler)
AS_INTEGER(Group)
AS_INTEGER(Info)
AS_INTEGER(Message)
AS_INTEGER(Op)
AS_INTEGER(Request)
AS_INTEGER(Session)
AS_INTEGER(Type)
AS_INTEGER(Win)

VMI_ABI_FUNCTION(int, File_toint, (vmi_abi_handle file))
{
    if (file < VMI_ABI_PREDEFINED_HANDLES)
        return (int) file;
    return FIRST_FILE_INTEGER + MPI_File_c2f(vmi_abi_file_in(file));
}

VMI_ABI_FUNCTION(vmi_abi_handle, File_fromint, (int file))
{
    if (file < FIRST_FILE_INTEGER)
        return VMI_ABI_MPI_FILE_NULL;
    return vmi_abi_file_out(MPI_File_f2c(file - FIRST_FILE_INTEGER));
}

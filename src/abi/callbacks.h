/* Callbacks that have no argument of the program's own in which to carry our state. Each function
 * here takes the program's callback, and gives a native one that converts and calls it. */
#ifndef VMI_ABI_CALLBACKS_H
#define VMI_ABI_CALLBACKS_H

#include <mpi.h>

typedef void vmi_abi_callback(void);

MPI_User_function *vmi_abi_reduction_in(vmi_abi_callback *callback);
MPI_User_function_c *vmi_abi_large_reduction_in(vmi_abi_callback *callback);
MPI_Comm_errhandler_function *vmi_abi_comm_handler_in(vmi_abi_callback *callback);
MPI_File_errhandler_function *vmi_abi_file_handler_in(vmi_abi_callback *callback);
MPI_Session_errhandler_function *vmi_abi_session_handler_in(vmi_abi_callback *callback);
MPI_Win_errhandler_function *vmi_abi_win_handler_in(vmi_abi_callback *callback);
MPI_T_event_cb_function *vmi_abi_event_callback_in(vmi_abi_callback *callback);
MPI_T_event_free_cb_function *vmi_abi_free_callback_in(vmi_abi_callback *callback);
MPI_T_event_dropped_cb_function *vmi_abi_dropped_callback_in(vmi_abi_callback *callback);

#endif

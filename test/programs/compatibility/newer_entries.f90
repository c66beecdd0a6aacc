! Calls the Fortran entries that MPICH 5 has and MPICH 4.2.1 lacks. It declares them itself, under
! the names that MPICH 5's modules give them, since a module serves only the compiler that wrote it.
program newer_entries
    use, intrinsic :: iso_c_binding
    implicit none
    include 'mpif.h'
    interface
        subroutine MPI_Abi_get_version_f08(major, minor, ierror)
            integer, intent(out) :: major, minor
            integer, optional, intent(out) :: ierror
        end subroutine
    end interface
    logical, external :: MPIX_Request_is_complete, MPIX_Request_is_complete_f08
    integer :: error, class, major, minor, info, keys, request, window, unit, received
    integer(MPI_ADDRESS_KIND) :: size
    integer, pointer :: values(:)
    logical :: yes, no, is_set
    type(c_ptr) :: memory, queried

    call MPI_Init(error)
    call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN, error)
    call MPI_Abi_get_version(major, minor, error)
    if (error /= 0 .or. major /= -1 .or. minor /= -1) error stop 'version'
    major = 0
    call MPI_Abi_get_version_f08(major, minor)
    if (major /= -1) error stop 'version without ierror'
    call MPI_Abi_get_info(info, error)
    call MPI_Info_get_nkeys(info, keys, error)
    if (keys /= 3) error stop 'info'
    call MPI_Info_free(info, error)
    call PMPI_Abi_get_fortran_info(info, error)
    call MPI_Info_get_nkeys(info, keys, error)
    if (keys /= 23) error stop 'fortran info'
    call MPI_Abi_set_fortran_info(info, error)
    call MPI_Error_class(error, class, unit)
    if (class /= MPI_ERR_ABI) error stop 'set info'
    call MPI_Info_free(info, error)
    call MPI_Abi_get_fortran_booleans(4, yes, no, is_set, error)
    if (.not. yes .or. no .or. .not. is_set) error stop 'booleans'
    call MPI_Abi_set_fortran_booleans(4, yes, no, error)
    call MPI_Error_class(error, class, unit)
    if (class /= MPI_ERR_ABI) error stop 'set booleans'

    call MPI_Irecv(received, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, request, error)
    if (MPIX_Request_is_complete(request)) error stop 'complete too soon'
    call MPI_Ssend(major, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, error)
    if (.not. MPIX_Request_is_complete_f08(request)) error stop 'not complete'
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)

    size = 40
    call MPI_Alloc_mem_cptr(size, MPI_INFO_NULL, memory, error)
    call c_f_pointer(memory, values, [10])
    values = 1
    call MPI_Free_mem(values, error)
    if (error /= 0) error stop 'memory'
    call MPI_Win_allocate_shared_cptr(size, 4, MPI_INFO_NULL, MPI_COMM_SELF, memory, window, error)
    call MPI_Win_shared_query_cptr(window, 0, size, unit, queried, error)
    if (.not. c_associated(memory, queried) .or. size /= 40) error stop 'shared window'
    call MPI_Win_free(window, error)
    print '(a)', 'ok'
    call MPI_Finalize(error)
end program

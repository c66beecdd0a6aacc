! What MPI passes to attribute functions and error handlers written in Fortran.
#include "binding.fh"
module callback_routines
  use checks
  implicit none
  integer(MPI_ADDRESS_KIND) :: deleted = 0
  HANDLE(MPI_Comm) :: failed_comm
  HANDLE(MPI_File) :: failed_file
  integer :: failure = MPI_SUCCESS

contains

  subroutine add_state(comm, keyval, state, old, new, flag, code)
    HANDLE(MPI_Comm) :: comm
    integer :: keyval, code
    integer(MPI_ADDRESS_KIND) :: state, old, new
    logical :: flag
    CHECK(comm == MPI_COMM_WORLD .and. keyval /= MPI_KEYVAL_INVALID)
    new = old + state
    flag = .true.
    code = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, keyval, value, state, code)
    HANDLE(MPI_Comm) :: comm
    integer :: keyval, code
    integer(MPI_ADDRESS_KIND) :: value, state
    CHECK(comm /= MPI_COMM_NULL .and. keyval /= MPI_KEYVAL_INVALID)
    deleted = value - state
    code = MPI_SUCCESS
  end subroutine

  subroutine note_comm_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code
    failed_comm = comm
    failure = class_of(code)
  end subroutine

  subroutine note_file_error(file, code)
    HANDLE(MPI_File) :: file
    integer :: code
    failed_file = file
    failure = class_of(code)
  end subroutine
end module

program callbacks
  use callback_routines
  use, intrinsic :: iso_c_binding
  implicit none
  integer(MPI_ADDRESS_KIND), parameter :: wide = -5000000000_MPI_ADDRESS_KIND
  integer(MPI_ADDRESS_KIND) :: value
  logical :: flag

  call start()
  if (is_wanted('extra_state')) call extra_state()
  if (is_wanted('keyval_of_c')) call keyval_of_c()
  if (is_wanted('predefined')) call predefined_attributes()
  if (is_wanted('comm_handler')) call comm_handler()
  if (is_wanted('file_handler')) call file_handler()
  call finish()

contains

  subroutine extra_state()
    integer(MPI_ADDRESS_KIND), volatile :: state
    HANDLE(MPI_Comm) :: copy
    integer :: keyval
    state = 3
    call MPI_Comm_create_keyval(add_state, note_deletion, keyval, state, error)
    state = 0
    call MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, wide, error)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
    call MPI_Comm_get_attr(copy, keyval, value, flag, error)
    CHECK(flag .and. value == wide + 3)
    call MPI_Comm_free(copy, error)
    CHECK(deleted == wide)
    call MPI_Comm_delete_attr(MPI_COMM_WORLD, keyval, error)
    call MPI_Comm_free_keyval(keyval, error)
  end subroutine

  subroutine keyval_of_c()
    interface
      integer(c_int) function create_keyval(copy, delete, keyval, state) &
        bind(c, name='MPI_Comm_create_keyval')
        import
        type(c_funptr), value :: copy, delete
        integer(c_int) :: keyval
        type(c_ptr), value :: state
      end function
      ! MPI_COMM_DUP_FN, in MPICH's ABI.
      subroutine duplicate() bind(c, name='MPIR_Dup_fn')
      end subroutine
    end interface
    HANDLE(MPI_Comm) :: copy
    integer :: keyval
    error = create_keyval(c_funloc(duplicate), c_null_funptr, keyval, c_null_ptr)
    call MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, wide, error)
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
    call MPI_Comm_get_attr(copy, keyval, value, flag, error)
    CHECK(flag .and. value == wide)
    call MPI_Comm_free(copy, error)
    call MPI_Comm_delete_attr(MPI_COMM_WORLD, keyval, error)
    call MPI_Comm_free_keyval(keyval, error)
  end subroutine

  subroutine predefined_attributes()
    integer, asynchronous :: exposed(3)
    integer(MPI_ADDRESS_KIND) :: address
    HANDLE(MPI_Win) :: window
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, value, flag, error)
    CHECK(flag .and. value >= 32767 .and. value <= huge(0))
    call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_IO, value, flag, error)
    CHECK(flag .and. value == MPI_ANY_SOURCE)
    call MPI_Win_create(exposed, 12_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window, error)
    call MPI_Get_address(exposed, address, error)
    call MPI_Win_get_attr(window, MPI_WIN_BASE, value, flag, error)
    CHECK(flag .and. value == address)
    call MPI_Win_get_attr(window, MPI_WIN_SIZE, value, flag, error)
    CHECK(flag .and. value == 12)
    call MPI_Win_get_attr(window, MPI_WIN_CREATE_FLAVOR, value, flag, error)
    CHECK(flag .and. value == MPI_WIN_FLAVOR_CREATE)
    call MPI_Win_free(window, error)
  end subroutine

  subroutine comm_handler()
    HANDLE(MPI_Errhandler) :: handler
    HANDLE(MPI_Comm) :: copy
    call MPI_Comm_dup(MPI_COMM_WORLD, copy, error)
    call MPI_Comm_create_errhandler(note_comm_error, handler, error)
    call MPI_Comm_set_errhandler(copy, handler, error)
    call MPI_Errhandler_free(handler, error)
    call MPI_Send(me, 1, MPI_INTEGER, ranks, 0, copy, error)
    CHECK(failed_comm == copy .and. failure == MPI_ERR_RANK .and. class_of(error) == MPI_ERR_RANK)
    call MPI_Comm_free(copy, error)
  end subroutine

  subroutine file_handler()
    HANDLE(MPI_Errhandler) :: handler
    HANDLE(MPI_File) :: file
    call MPI_File_open(MPI_COMM_WORLD, 'handler.data', MPI_MODE_CREATE + MPI_MODE_WRONLY, &
                       MPI_INFO_NULL, file, error)
    call MPI_File_create_errhandler(note_file_error, handler, error)
    call MPI_File_set_errhandler(file, handler, error)
    call MPI_Errhandler_free(handler, error)
    call MPI_File_read(file, value, -1, MPI_BYTE, MPI_STATUS_IGNORE, error)
    CHECK(failed_file == file .and. failure == MPI_ERR_COUNT .and. class_of(error) == failure)
    failed_file = MPI_FILE_NULL
    call MPI_File_call_errhandler(file, MPI_ERR_IO, error)
    CHECK(failed_file == file .and. failure == MPI_ERR_IO)
    call MPI_File_close(file, error)
  end subroutine
end program

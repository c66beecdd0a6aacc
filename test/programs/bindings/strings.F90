! Strings are padded with blanks, are never overrun, and have no null character to count.
#include "binding.fh"
program strings
  use checks
  implicit none
  type :: fenced
    sequence
    character(4) :: text
    character(300) :: fence
  end type
  type(fenced) :: short
  character(300) :: long
  integer :: length
  logical :: flag

  call start()
  if (is_wanted('info')) call info_strings()
  if (is_wanted('short')) call short_strings()
  if (is_wanted('names')) call names()
  if (is_wanted('process_sets')) call process_sets()
  if (is_wanted('environment')) call environment()
  if (is_wanted('spawn')) call spawn()
  call finish()

contains

  subroutine info_strings()
    HANDLE(MPI_Info) :: info
    call MPI_Info_create(info, error)
    call MPI_Info_set(info, '  key  ', '  two words  ', error)
    call MPI_Info_get_valuelen(info, 'key', length, flag, error)
    CHECK(flag .and. length == 9)
    long = repeat('x', len(long))
    call MPI_Info_get(info, 'key ', len(long), long, flag, error)
    CHECK(flag .and. long == 'two words')

    long = 'unchanged'
    length = 0
    call MPI_Info_get_string(info, 'key', length, long, flag, error)
    CHECK(flag .and. length == 9 .and. long == 'unchanged')
    call MPI_Info_get_string(info, 'other', length, long, flag, error)
    CHECK(.not. flag .and. length == 9 .and. long == 'unchanged')
    length = 3
    call MPI_Info_get_string(info, 'key', length, long, flag, error)
    CHECK(flag .and. length == 9 .and. long == 'two')
    call MPI_Info_free(info, error)
  end subroutine

  subroutine short_strings()
    HANDLE(MPI_Info) :: info
    call MPI_Info_create(info, error)
    call MPI_Info_set(info, repeat('k', 200), repeat('v', 200), error)
    short = fenced('', '')
    call MPI_Info_get_nthkey(info, 0, short%text, error)
    CHECK(short%text == 'kkkk' .and. short%fence == '')
    length = 200
    call MPI_Info_get_string(info, repeat('k', 200), length, short%text, flag, error)
    CHECK(short%text == 'vvvv' .and. short%fence == '' .and. length == 200)
    call MPI_Info_free(info, error)
  end subroutine

  subroutine names()
    character(MPI_MAX_OBJECT_NAME) :: name
    character(MPI_MAX_ERROR_STRING) :: text
    integer :: code
    call MPI_Comm_set_name(MPI_COMM_SELF, '  indented  ', error)
    name = repeat('x', len(name))
    call MPI_Comm_get_name(MPI_COMM_SELF, name, length, error)
    CHECK(name == '  indented' .and. length == 10)
    call MPI_Comm_set_name(MPI_COMM_SELF, '   ', error)
    call MPI_Comm_get_name(MPI_COMM_SELF, name, length, error)
    CHECK(name == '' .and. length == 0)

    call MPI_Add_error_code(MPI_ERR_OTHER, code, error)
    call MPI_Add_error_string(code, 'out of tea   ', error)
    text = repeat('x', len(text))
    call MPI_Error_string(code, text, length, error)
    CHECK(text == 'out of tea' .and. length == 10)
  end subroutine

  subroutine process_sets()
    HANDLE(MPI_Session) :: session
    call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session, error)
    long = 'unchanged'
    length = 0
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, long, error)
    CHECK(long == 'unchanged' .and. length == len('mpi://WORLD'))
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, long, error)
    CHECK(long == 'mpi://WORLD' .and. length == len('mpi://WORLD'))
    call MPI_Session_finalize(session, error)
  end subroutine

  subroutine environment()
    HANDLE(MPI_Info) :: info
    info = MPI_INFO_NULL
    call MPI_Info_create_env(info, error)
    CHECK(error == MPI_SUCCESS .and. info /= MPI_INFO_NULL)
    call MPI_Info_free(info, error)
  end subroutine

  ! Only the root's arguments count, so the others pass a list that never ends.
  subroutine spawn()
    HANDLE(MPI_Comm) :: children
    character(1000), allocatable :: arguments(:, :)
    character(1000) :: commands(1)
    call MPI_Comm_get_parent(children, error)
    if (children /= MPI_COMM_NULL) then
      call get_command_argument(2, long)
      CHECK(long == 'two words' .and. command_argument_count() == 2)
      call MPI_Comm_disconnect(children, error)
      call MPI_Finalize(error)
      stop
    end if
    allocate (arguments(1, 3))
    arguments = repeat('x', 1000)
    if (me == 0) arguments(1, :) = [character(9) :: 'spawn', 'two words', '']
    call get_command_argument(0, commands(1))
    call MPI_Comm_spawn(commands(1), arguments(1, :), 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &
                        children, MPI_ERRCODES_IGNORE, error)
    call MPI_Comm_disconnect(children, error)
    call MPI_Comm_spawn_multiple(1, commands, arguments, [1], [MPI_INFO_NULL], 0, MPI_COMM_WORLD, &
                                 children, MPI_ERRCODES_IGNORE, error)
    call MPI_Comm_disconnect(children, error)
  end subroutine
end program

! Requests count from 1, MPI_UNDEFINED stays as it is, and all other numbers count from 0.
#include "binding.fh"
program indices
  use checks
  implicit none
  integer, parameter :: n = 4, untouched = -7
  character(8), parameter :: calls(6) = [character(8) :: 'waitany', 'testany', 'peekany', &
                                         'waitsome', 'testsome', 'peeksome']
  HANDLE(MPI_Request) :: requests(n)
  STATUS_OF(status)
  STATUSES_OF(statuses, n)
  integer, asynchronous :: received(n)
  integer :: found(n), found_count, tag, i
  logical :: flag

  call start()
  do i = 1, size(calls)
    if (is_wanted('positions')) call each_position(calls(i))
    if (is_wanted('undefined')) call nothing_active(calls(i))
    if (is_wanted('pending')) call nothing_complete(calls(i))
    if (is_wanted('failed')) call failed_request(calls(i))
  end do
  if (is_wanted('several')) call several_requests()
  if (is_wanted('failed_flags')) call failed_flags()
  if (is_wanted('refused')) call refused_call()
  if (is_wanted('from_zero')) call numbers_from_zero()
  if (is_wanted('process_sets')) call process_sets()
  call finish()

contains

  ! Sets found, found_count and the tag of the first request found.
  subroutine ask(name, count)
    character(*), intent(in) :: name
    integer, intent(in) :: count
    found = untouched
    flag = .false.
    select case (name)
    case ('waitany')
      call MPI_Waitany(count, requests, found(1), status, error)
      flag = .true.
    case ('testany')
      call MPI_Testany(count, requests, found(1), flag, status, error)
    case ('peekany')
      call MPI_Request_get_status_any(count, requests, found(1), flag, status, error)
    case ('waitsome')
      call MPI_Waitsome(count, requests, found_count, found, statuses, error)
    case ('testsome')
      call MPI_Testsome(count, requests, found_count, found, statuses, error)
    case ('peeksome')
      call MPI_Request_get_status_some(count, requests, found_count, found, statuses, error)
    end select
    if (name(5:) == 'any') then
      tag = TAG(status)
      found_count = merge(1, 0, flag)
    else
      tag = NTH(statuses, 1, MPI_TAG)
    end if
  end subroutine

  subroutine await(name)
    character(*), intent(in) :: name
    do
      call ask(name, n)
      if (found_count /= 0 .or. error /= MPI_SUCCESS) exit
    end do
  end subroutine

  subroutine post(position)
    integer, intent(in) :: position
    call MPI_Irecv(received(position), 1, MPI_INTEGER, me, 10 + position, MPI_COMM_WORLD, &
                   requests(position), error)
  end subroutine

  subroutine deliver(position, count)
    integer, intent(in) :: position, count
    integer :: sent(2)
    sent = position
    call MPI_Send(sent, count, MPI_INTEGER, me, 10 + position, MPI_COMM_WORLD, error)
  end subroutine

  subroutine each_position(name)
    character(*), intent(in) :: name
    integer :: position
    do position = 1, n
      requests = MPI_REQUEST_NULL
      call post(position)
      call deliver(position, 1)
      call await(name)
      CHECK(found_count == 1 .and. found(1) == position .and. tag == 10 + position)
      CHECK(all(found(2:) == untouched) .and. received(position) == position)
      CHECK((requests(position) == MPI_REQUEST_NULL) .neqv. (name(:4) == 'peek'))
      call MPI_Waitall(n, requests, MPI_STATUSES_IGNORE, error)
    end do
  end subroutine

  subroutine nothing_active(name)
    character(*), intent(in) :: name
    integer :: count
    requests = MPI_REQUEST_NULL
    call MPI_Recv_init(received, 1, MPI_INTEGER, me, 0, MPI_COMM_WORLD, requests(n), error)
    do count = 0, n
      call ask(name, count)
      if (name(5:) == 'any') then
        CHECK(flag .and. found(1) == MPI_UNDEFINED)
      else
        CHECK(found_count == MPI_UNDEFINED .and. all(found == untouched))
      end if
    end do
    call MPI_Request_free(requests(n), error)
  end subroutine

  subroutine nothing_complete(name)
    character(*), intent(in) :: name
    if (name(:4) == 'wait') return
    requests = MPI_REQUEST_NULL
    call post(2)
    call ask(name, n)
    CHECK(found_count == 0 .and. found(1) == merge(MPI_UNDEFINED, untouched, name(5:) == 'any'))
    call deliver(2, 1)
    call MPI_Wait(requests(2), MPI_STATUS_IGNORE, error)
  end subroutine

  subroutine failed_request(name)
    character(*), intent(in) :: name
    call return_errors(.true.)
    requests = MPI_REQUEST_NULL
    call post(3)
    call deliver(3, 2)
    call await(name)
    CHECK(class_of(error) == merge(MPI_ERR_TRUNCATE, MPI_ERR_IN_STATUS, name(5:) == 'any'))
    CHECK(found_count == 1 .and. found(1) == 3)
    call MPI_Wait(requests(3), MPI_STATUS_IGNORE, error)
    call return_errors(.false.)
  end subroutine

  subroutine several_requests()
    logical :: seen(n)
    integer :: position
    requests = MPI_REQUEST_NULL
    do position = 1, n
      if (position /= 2) call post(position)
      if (position /= 2) call deliver(position, 1)
    end do
    seen = .false.
    do
      call MPI_Waitsome(n, requests, found_count, found, MPI_STATUSES_IGNORE, error)
      if (found_count == MPI_UNDEFINED) exit
      seen(found(:found_count)) = .true.
    end do
    CHECK(all(seen .eqv. [.true., .false., .true., .true.]))
  end subroutine

  subroutine failed_flags()
    call return_errors(.true.)
    requests = MPI_REQUEST_NULL
    call post(2)
    call deliver(2, 2)
    flag = .false.
    do while (.not. flag .and. error == MPI_SUCCESS)
      call MPI_Testall(n, requests, flag, statuses, error)
    end do
    CHECK(flag .and. error == MPI_ERR_IN_STATUS)
    CHECK(class_of(NTH(statuses, 2, MPI_ERROR)) == MPI_ERR_TRUNCATE)
    call return_errors(.false.)
  end subroutine

  subroutine refused_call()
    call return_errors(.true.)
    found_count = n
    call ask('testsome', -1)
    CHECK(error /= MPI_SUCCESS .and. all(found == untouched))
    call return_errors(.false.)
  end subroutine

  subroutine numbers_from_zero()
    HANDLE(MPI_Comm) :: comm
    HANDLE(MPI_Info) :: info
    character(MPI_MAX_INFO_KEY) :: key
    integer :: source, destination, ends(1), edges(2)
    call MPI_Info_create(info, error)
    call MPI_Info_set(info, 'first', 'x', error)
    call MPI_Info_get_nthkey(info, 0, key, error)
    CHECK(key == 'first')
    call MPI_Info_free(info, error)

    call MPI_Cart_create(MPI_COMM_SELF, 2, [1, 1], [.true., .false.], .false., comm, error)
    call MPI_Cart_shift(comm, 0, 1, source, destination, error)
    CHECK(source == 0 .and. destination == 0)
    call MPI_Cart_shift(comm, 1, 1, source, destination, error)
    CHECK(source == MPI_PROC_NULL .and. destination == MPI_PROC_NULL)
    call MPI_Comm_free(comm, error)

    call MPI_Graph_create(MPI_COMM_SELF, 1, [2], [0, 0], .false., comm, error)
    call MPI_Graph_get(comm, 1, 2, ends, edges, error)
    CHECK(ends(1) == 2 .and. all(edges == 0))
    call MPI_Comm_free(comm, error)
  end subroutine

  subroutine process_sets()
    HANDLE(MPI_Session) :: session
    character(64) :: names(0:15)
    integer :: count, length, set
    call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session, error)
    call MPI_Session_get_num_psets(session, MPI_INFO_NULL, count, error)
    do set = 0, count - 1
      length = len(names)
      call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, set, length, names(set), error)
    end do
    CHECK(any(names(:count - 1) == 'mpi://WORLD') .and. any(names(:count - 1) == 'mpi://SELF'))
    call MPI_Session_finalize(session, error)
  end subroutine
end program

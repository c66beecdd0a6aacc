! Array sections in mpi_f08: other element types, the life of a request, and what must be refused.
#include "binding.fh"
program section_corners
  use checks
  implicit none
  integer :: left, right, i

  call start()
  left = modulo(me - 1, ranks)
  right = modulo(me + 1, ranks)
  if (is_wanted('rows')) call every_second_row()
  if (is_wanted('elements')) call other_elements()
  if (is_wanted('empty')) call empty_sections()
  if (is_wanted('long')) call long_section()
  if (is_wanted('completion')) call each_completion()
  if (is_wanted('partitions')) call partitions()
  if (is_wanted('refused')) call refused()
  call finish()

contains

  subroutine every_second_row()
    integer :: matrix(8, 3), full(8, 3), wanted(8, 3)
    full = reshape([(i, i=1, 24)], [8, 3])
    matrix = merge(full, 0, me == 0)
    wanted = matrix
    wanted(1:8:2, :) = full(1:8:2, :)
    call MPI_Bcast(matrix(1:8:2, :), 12, MPI_INTEGER, 0, MPI_COMM_WORLD)
    CHECK(all(matrix == wanted))
  end subroutine

  subroutine other_elements()
    type, bind(c) :: particle
      integer :: kind
      real(8) :: mass
    end type
    type(particle) :: particles(6), copies(6)
    complex(8) :: waves(6)
    character(3) :: words(5)
    type(MPI_Datatype) :: one, two
    waves = [(cmplx(i, -i, 8), i=1, 6)]
    call MPI_Allreduce(MPI_IN_PLACE, waves(::2), 6, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
    CHECK(all(nint(aimag(waves)) == [(-i * merge(ranks, 1, mod(i, 2) == 1), i=1, 6)]))

    words = ['abc', 'def', 'ghi', 'jkl', 'mno']
    call MPI_Sendrecv(words(5:1:-2), 5, MPI_CHARACTER, right, 0, words(2:4:2), 5, MPI_CHARACTER, &
                      left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    CHECK(all(words == ['abc', 'mno', 'ghi', 'ghl', 'mno']))

    call MPI_Type_create_struct(2, [1, 1], [0_MPI_ADDRESS_KIND, 8_MPI_ADDRESS_KIND], &
                                [MPI_INTEGER, MPI_DOUBLE_PRECISION], one)
    call MPI_Type_contiguous(2, one, two)
    call MPI_Type_commit(one)
    call MPI_Type_commit(two)
    particles = [(particle(i, 10 * i), i=1, 6)]
    copies = particle(0, 0)
    call MPI_Sendrecv(particles(::3), 2, one, right, 0, copies(6:1:-2), 1, two, left, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    CHECK(all(copies%kind == [0, 0, 0, 4, 0, 1]) .and. all(nint(copies%mass) == 10 * copies%kind))
    call MPI_Type_free(one)
    call MPI_Type_free(two)
  end subroutine

  subroutine empty_sections()
    integer :: input(4, 4), output(4, 4)
    input = 1
    output = 2
    call MPI_Sendrecv(input(3:2, ::2), 0, MPI_INTEGER, right, 0, output(::2, 4:1), 0, &
                      MPI_INTEGER, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call MPI_Allreduce(input(3:2, ::2), output(::2, 4:1), 0, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    CHECK(all(output == 2))
  end subroutine

  subroutine long_section()
    integer, parameter :: length = 40000
    integer, allocatable :: values(:, :), wanted(:, :)
    values = reshape([(i + me, i=1, 5 * length)], [5, length])
    wanted = values
    wanted(4:5, :) = values(1:2, :) - me + left
    wanted(5, length) = values(5, length)
    call MPI_Sendrecv(values(1:2, :), 2 * length - 1, MPI_INTEGER, right, 0, values(4:5, :), &
                      2 * length - 1, MPI_INTEGER, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    CHECK(all(values == wanted))
  end subroutine

  ! However it learns of the result, the program may use cells beyond the count meanwhile.
  subroutine each_completion()
    integer, asynchronous :: values(8)
    type(MPI_Request) :: requests(1)
    integer :: way, found(1), count
    logical :: flag
    do way = 1, 8
      values = 1
      call MPI_Iallreduce(MPI_IN_PLACE, values(::2), 3, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
                          requests(1))
      values(7) = -1
      flag = .false.
      do while (.not. flag .and. requests(1) /= MPI_REQUEST_NULL)
        if (way == 1) call MPI_Test(requests(1), flag, MPI_STATUS_IGNORE)
        if (way == 2) call MPI_Testany(1, requests, found(1), flag, MPI_STATUS_IGNORE)
        if (way == 3) call MPI_Testall(1, requests, flag, MPI_STATUSES_IGNORE)
        if (way == 4) call MPI_Testsome(1, requests, count, found, MPI_STATUSES_IGNORE)
        if (way == 5) call MPI_Waitany(1, requests, found(1), MPI_STATUS_IGNORE)
        if (way == 6) call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE)
        if (way == 7) call MPI_Waitsome(1, requests, count, found, MPI_STATUSES_IGNORE)
        if (way == 8) call MPI_Request_get_status(requests(1), flag, MPI_STATUS_IGNORE)
      end do
      CHECK(all(values == [ranks, 1, ranks, 1, ranks, 1, -1, 1]))
      values = 0
      call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
      CHECK(all(values == 0))
    end do
  end subroutine

  subroutine partitions()
    integer, asynchronous :: input(4, 6), output(4, 6)
    type(MPI_Request) :: requests(2)
    input = reshape([(100 * me + i, i=1, 24)], [4, 6])
    output = 0
    call MPI_Psend_init(input(::2, :), 3, 4_MPI_COUNT_KIND, MPI_INTEGER, right, 0, MPI_COMM_WORLD, &
                        MPI_INFO_NULL, requests(1))
    call MPI_Precv_init(output(2:3, 6:1:-1), 2, 6_MPI_COUNT_KIND, MPI_INTEGER, left, 0, &
                        MPI_COMM_WORLD, MPI_INFO_NULL, requests(2))
    call MPI_Startall(2, requests)
    call MPI_Pready_range(0, 2, requests(1))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    CHECK(all(output(2:3, 6:1:-1) == input(::2, :) + 100 * (left - me)))
    CHECK(all(output(1:4:3, :) == 0))
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
  end subroutine

  subroutine expect_refusal(class, reason)
    integer, intent(in) :: class
    character(*), intent(in) :: reason
    character(MPI_MAX_ERROR_STRING) :: text
    integer :: length
    CHECK(class_of(error) == class)
    call MPI_Error_string(error, text, length)
    CHECK(index(text, 'array section') > 0 .and. index(text, reason) > 0)
  end subroutine

  subroutine refused()
    integer, asynchronous :: values(4, 4)
    type(MPI_Request) :: request
    type(MPI_Win) :: window
    character(16) :: argument
    call get_command_argument(2, argument)
    call return_errors(argument /= 'fatal')
    call MPI_Send(values(::2, :), 9, MPI_INTEGER, me, 0, MPI_COMM_WORLD, error)
    call expect_refusal(MPI_ERR_COUNT, 'outside')
    call MPI_Psend_init(values(:3, :), 6, 2_MPI_COUNT_KIND, MPI_INTEGER, me, 0, MPI_COMM_WORLD, &
                        MPI_INFO_NULL, request, error)
    call expect_refusal(MPI_ERR_BUFFER, 'partition')
    call MPI_Win_create(values(::2, :), 32_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, &
                        window, error)
    call expect_refusal(MPI_ERR_BUFFER, 'contiguous')

    call MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, window)
    call MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN)
    call MPI_Accumulate(values(::2, :), 2, MPI_INTEGER8, me, 0_MPI_ADDRESS_KIND, 2, MPI_INTEGER8, &
                        MPI_SUM, window, error)
    call expect_refusal(MPI_ERR_TYPE, 'splits a number')
    call MPI_Win_free(window)
    call return_errors(.false.)
  end subroutine
end program

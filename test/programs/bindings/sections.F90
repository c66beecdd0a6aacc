! mpi_f08 treats an array section as if its elements had been copied into one buffer. Each round
! draws two sections, and Fortran's own array operations say which cells each call must change.
#include "binding.fh"
program sections
  use checks
  implicit none
  integer, parameter :: side = 7, cells = side**3, span = 1000, blocking = 1, nonblocking = 2, &
                        persistent = 3
  integer, target, asynchronous :: input(side, side, side), output(side, side, side)
  integer, pointer, asynchronous :: from(:, :, :), to(:, :, :)
  integer, allocatable :: from_cells(:), to_cells(:), blocks(:), counts(:), places(:)
  integer :: n, each, left, right, round, rounds, form, i, r
  integer(8) :: seed = 20031
  character(8) :: argument
  type(MPI_Request) :: request
  type(MPI_Comm) :: ring

  call start()
  left = modulo(me - 1, ranks)
  right = modulo(me + 1, ranks)
  call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [left], MPI_UNWEIGHTED, 1, [right], &
                                      MPI_UNWEIGHTED, MPI_INFO_NULL, .false., ring)
  call get_command_argument(2, argument)
  rounds = 40
  if (argument /= '') read (argument, *) rounds
  do round = 1, rounds
    call draw_round()
    if (is_wanted('messages')) call messages()
    if (is_wanted('datatypes')) call other_datatypes()
    if (is_wanted('packing')) call packing()
    if (is_wanted('windows')) call windows()
    if (is_wanted('files')) call files()
    do form = blocking, persistent
      if (is_wanted('reductions')) call reductions()
      if (is_wanted('blocks')) call equal_blocks()
      if (is_wanted('uneven_blocks')) call uneven_blocks()
    end do
  end do
  call MPI_Comm_free(ring)
  call finish()

contains

  integer function draw(choices)
    integer, intent(in) :: choices
    seed = modulo(seed * 48271, 2147483647_8)
    draw = int(modulo(seed / 16, int(choices, 8)))
  end function

  subroutine draw_section(array, section, section_cells)
    integer, target, asynchronous :: array(side, side, side)
    integer, pointer, asynchronous :: section(:, :, :)
    integer, allocatable :: section_cells(:)
    integer :: first(3), last(3), stride(3), d
    do d = 1, 3
      first(d) = 1 + draw(3)
      last(d) = side - draw(3)
      stride(d) = 1 + draw(3)
      select case (draw(8))
      case (0:1)
        first(d) = 1; last(d) = side; stride(d) = 1
      case (2)
        last(d) = first(d)
      case (3:4)
        first(d) = side + 1 - first(d); last(d) = side + 1 - last(d); stride(d) = -stride(d)
      end select
    end do
    section => array(first(1):last(1):stride(1), first(2):last(2):stride(2), &
                     first(3):last(3):stride(3))
    array = reshape([(i, i=1, cells)], shape(array))
    section_cells = pack(section, .true.)
  end subroutine

  ! Ranks draw alike. n items fit in both sections, and so do "each" for every rank.
  subroutine draw_round()
    call draw_section(input, from, from_cells)
    call draw_section(output, to, to_cells)
    n = min(size(from), size(to))
    if (draw(2) == 0) n = draw(n + 1)
    each = n / ranks
    blocks = [((r, i=1, each), r=0, ranks - 1)]
    counts = [(each, r=1, ranks)]
    places = [(each * (ranks - r), r=1, ranks)]
    call reset()
  end subroutine

  subroutine reset()
    input = reshape([(span * me + i, i=1, cells)], shape(input))
    output = -1
  end subroutine

  ! The items of a rank's input section, after so many.
  function sent(rank, skipped, count)
    integer, intent(in) :: rank, skipped, count
    integer :: sent(count)
    sent = span * rank + from_cells(skipped + 1:skipped + count)
  end function

  function sums(rank_count, skipped, count)
    integer, intent(in) :: rank_count, skipped, count
    integer :: sums(count)
    sums = span * rank_count * (rank_count - 1) / 2 + rank_count * sent(0, skipped, count)
  end function

  ! The output section must begin with these values, and no other cell may have changed.
#define EXPECT(values) call expect(values, __LINE__)
  subroutine expect(values, line)
    integer, intent(in) :: values(:), line
    integer :: wanted(cells)
    wanted = -1
    wanted(to_cells(:size(values))) = values
    call check(all(pack(output, .true.) == wanted), line)
    call check(all(pack(input, .true.) == [(span * me + i, i=1, cells)]), line)
    call reset()
  end subroutine

  subroutine put_in_output(values)
    integer, intent(in) :: values(:)
    to = unpack(values, reshape([(i <= size(values), i=1, size(to))], shape(to)), -1)
  end subroutine

  ! A persistent call must read its input when it starts, and not before.
  subroutine complete()
    integer :: kept(side, side, side)
    if (form == persistent) then
      kept = output
      input = input + 1
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      input = input - 1
      output = kept
      call MPI_Start(request)
    end if
    if (form /= blocking) call MPI_Wait(request, MPI_STATUS_IGNORE)
    if (form == persistent) call MPI_Request_free(request)
  end subroutine

#define IN_EACH_FORM(plain, immediate, init, arguments) \
    if (form == blocking) call plain(arguments); \
    if (form == nonblocking) call immediate(arguments, request); \
    if (form == persistent) call init(arguments, MPI_INFO_NULL, request); \
    call complete()

  subroutine messages()
    type(MPI_Request) :: requests(2)
    type(MPI_Message) :: message
    type(MPI_Status) :: status
    integer :: count
    call MPI_Sendrecv(from, n, MPI_INTEGER, right, 0, to, size(to), MPI_INTEGER, left, 0, &
                      MPI_COMM_WORLD, status)
    call MPI_Get_count(status, MPI_INTEGER, count)
    CHECK(count == n)
    EXPECT(sent(left, 0, n))

    call MPI_Irecv(to, int(n, MPI_COUNT_KIND), MPI_INTEGER, left, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Issend(from, n, MPI_INTEGER, right, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    EXPECT(sent(left, 0, n))

    call MPI_Send_init(from, n, MPI_INTEGER, right, 0, MPI_COMM_WORLD, request)
    call MPI_Start(request)
    call MPI_Mprobe(left, 0, MPI_COMM_WORLD, message, status)
    call MPI_Mrecv(to, n, MPI_INTEGER, message, status)
    call MPI_Wait(request, status)
    call MPI_Request_free(request)
    EXPECT(sent(left, 0, n))

    call put_in_output(sent(me, 0, n))
    call MPI_Sendrecv_replace(to, n, MPI_INTEGER, right, 0, left, 0, MPI_COMM_WORLD, status)
    EXPECT(sent(left, 0, n))

    call MPI_Sendrecv(from, n, MPI_INTEGER, MPI_PROC_NULL, 0, to, n, MPI_INTEGER, MPI_PROC_NULL, &
                      0, MPI_COMM_WORLD, status)
    EXPECT(sent(left, 0, 0))
  end subroutine

  ! Items that are smaller than an element, larger, or have gaps of their own.
  subroutine other_datatypes()
    type(MPI_Datatype) :: alternate
    call MPI_Sendrecv(from, 4 * n, MPI_BYTE, right, 0, to, 4 * n, MPI_BYTE, left, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    EXPECT(sent(left, 0, n))
    call MPI_Sendrecv(from, n / 2, MPI_2INTEGER, right, 0, to, n / 2, MPI_2INTEGER, left, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    EXPECT(sent(left, 0, n / 2 * 2))

    call MPI_Type_vector(2, 1, 2, MPI_INTEGER, alternate)
    call MPI_Type_commit(alternate)
    call MPI_Sendrecv(from, n / 3, alternate, right, 0, to, n, MPI_INTEGER, left, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    EXPECT(pack(sent(left, 0, n / 3 * 3), [(mod(i, 3) /= 2, i=1, n / 3 * 3)]))
    call MPI_Type_free(alternate)
  end subroutine

  subroutine packing()
    integer :: position, plain(cells)
    integer(MPI_ADDRESS_KIND) :: place, room
    position = 0
    call MPI_Pack(from, n, MPI_INTEGER, to, 4 * size(to), position, MPI_COMM_WORLD)
    EXPECT(sent(me, 0, n))
    position = 0
    call MPI_Unpack(from, 4 * size(from), position, to, n, MPI_INTEGER, MPI_COMM_WORLD)
    EXPECT(sent(me, 0, n))
    room = 4 * cells
    place = 0
    call MPI_Pack_external('external32', from, n, MPI_INTEGER, plain, room, place)
    place = 0
    call MPI_Unpack_external('external32', plain, room, place, to, n, MPI_INTEGER)
    EXPECT(sent(me, 0, n))
  end subroutine

  subroutine windows()
    integer(MPI_ADDRESS_KIND), parameter :: origin = 0, room = 4 * cells
    integer, asynchronous :: exposed(cells)
    type(MPI_Win) :: window
    exposed = 0
    call MPI_Win_create(exposed, room, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window)
    call MPI_Win_fence(0, window)
    call MPI_Put(from, n, MPI_INTEGER, right, origin, n, MPI_INTEGER, window)
    call MPI_Win_fence(0, window)
    call MPI_Accumulate(from, n, MPI_INTEGER, right, origin, n, MPI_INTEGER, MPI_SUM, window)
    call MPI_Win_fence(0, window)
    CHECK(all(exposed(:n) == 2 * sent(left, 0, n)) .and. all(exposed(n + 1:) == 0))
    call MPI_Win_fence(0, window)
    call MPI_Get_accumulate(from, n, MPI_INTEGER, to, n, MPI_INTEGER, right, origin, n, &
                            MPI_INTEGER, MPI_SUM, window)
    call MPI_Win_fence(0, window)
    EXPECT(2 * sent(me, 0, n))
    call MPI_Get(to, n, MPI_INTEGER, right, origin, n, MPI_INTEGER, window)
    call MPI_Win_fence(0, window)
    EXPECT(3 * sent(me, 0, n))
    call MPI_Win_free(window)
  end subroutine

  subroutine files()
    type(MPI_File) :: file
    type(MPI_Datatype) :: pair
    integer(MPI_OFFSET_KIND) :: offset
    integer :: plain(n)
    offset = 4 * cells * me
    call MPI_File_open(MPI_COMM_WORLD, 'sections.data', MPI_MODE_CREATE + MPI_MODE_RDWR, &
                       MPI_INFO_NULL, file)
    call MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL)
    call MPI_File_write_at_all(file, offset, from, n, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_read_at(file, offset, plain, n, MPI_INTEGER, MPI_STATUS_IGNORE)
    CHECK(all(plain == sent(me, 0, n)))
    call MPI_File_iread_at(file, offset, to, n, MPI_INTEGER, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    EXPECT(sent(me, 0, n))
    call MPI_Type_contiguous(2, MPI_INTEGER, pair)
    call MPI_Type_commit(pair)
    call MPI_File_read_at_all_begin(file, offset, to, n / 2, pair)
    call MPI_File_read_at_all_end(file, to, MPI_STATUS_IGNORE)
    call MPI_Type_free(pair)
    EXPECT(sent(me, 0, n / 2 * 2))
    call MPI_File_close(file)
  end subroutine

  subroutine reductions()
#define ARGUMENTS from, to, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD
    IN_EACH_FORM(MPI_Allreduce, MPI_Iallreduce, MPI_Allreduce_init, ARGUMENTS)
    EXPECT(sums(ranks, 0, n))
    IN_EACH_FORM(MPI_Scan, MPI_Iscan, MPI_Scan_init, ARGUMENTS)
    EXPECT(sums(me + 1, 0, n))
#undef ARGUMENTS
#define ARGUMENTS MPI_IN_PLACE, to, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD
    call put_in_output(sent(me, 0, n))
    IN_EACH_FORM(MPI_Allreduce, MPI_Iallreduce, MPI_Allreduce_init, ARGUMENTS)
    EXPECT(sums(ranks, 0, n))
#undef ARGUMENTS
#define ARGUMENTS from, to, n, MPI_INTEGER, MPI_SUM, ranks - 1, MPI_COMM_WORLD
    IN_EACH_FORM(MPI_Reduce, MPI_Ireduce, MPI_Reduce_init, ARGUMENTS)
    EXPECT(sums(ranks, 0, merge(n, 0, me == ranks - 1)))
#undef ARGUMENTS
#define ARGUMENTS from, to, counts, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD
    IN_EACH_FORM(MPI_Reduce_scatter, MPI_Ireduce_scatter, MPI_Reduce_scatter_init, ARGUMENTS)
    EXPECT(sums(ranks, me * each, each))
#undef ARGUMENTS
    call MPI_Reduce_local(from, to, n, MPI_INTEGER, MPI_SUM)
    EXPECT(sent(me, 0, n) - 1)
  end subroutine

  subroutine equal_blocks()
#define ARGUMENTS to, n, MPI_INTEGER, 0, MPI_COMM_WORLD
    if (me == 0) call put_in_output(sent(0, 0, n))
    IN_EACH_FORM(MPI_Bcast, MPI_Ibcast, MPI_Bcast_init, ARGUMENTS)
    EXPECT(sent(0, 0, n))
#undef ARGUMENTS
#define ARGUMENTS from, each, MPI_INTEGER, to, each, MPI_INTEGER, 0, MPI_COMM_WORLD
    IN_EACH_FORM(MPI_Gather, MPI_Igather, MPI_Gather_init, ARGUMENTS)
    EXPECT(pack([(sent(r, 0, each), r=0, ranks - 1)], me == 0))
    IN_EACH_FORM(MPI_Scatter, MPI_Iscatter, MPI_Scatter_init, ARGUMENTS)
    EXPECT(sent(0, me * each, each))
#undef ARGUMENTS
#define ARGUMENTS from, each, MPI_INTEGER, to, each, MPI_INTEGER, MPI_COMM_WORLD
    IN_EACH_FORM(MPI_Allgather, MPI_Iallgather, MPI_Allgather_init, ARGUMENTS)
    EXPECT([(sent(r, 0, each), r=0, ranks - 1)])
    IN_EACH_FORM(MPI_Alltoall, MPI_Ialltoall, MPI_Alltoall_init, ARGUMENTS)
    EXPECT([(sent(r, me * each, each), r=0, ranks - 1)])
#undef ARGUMENTS
#define ARGUMENTS MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, to, each, MPI_INTEGER, MPI_COMM_WORLD
    call put_in_output(merge(sent(me, 0, each * ranks), -1, blocks == me))
    IN_EACH_FORM(MPI_Allgather, MPI_Iallgather, MPI_Allgather_init, ARGUMENTS)
    EXPECT([(sent(r, r * each, each), r=0, ranks - 1)])
#undef ARGUMENTS
#define ARGUMENTS from, n, MPI_INTEGER, to, n, MPI_INTEGER, ring
    IN_EACH_FORM(MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall, MPI_Neighbor_alltoall_init, ARGUMENTS)
    EXPECT(sent(left, 0, n))
#undef ARGUMENTS
  end subroutine

  ! The blocks lie in the reverse order of the ranks.
  subroutine uneven_blocks()
    type(MPI_Datatype), asynchronous :: types(ranks)
    integer, asynchronous :: offsets(ranks)
    types = MPI_INTEGER
    offsets = 4 * places
#define ARGUMENTS from, each, MPI_INTEGER, to, counts, places, MPI_INTEGER, MPI_COMM_WORLD
    IN_EACH_FORM(MPI_Allgatherv, MPI_Iallgatherv, MPI_Allgatherv_init, ARGUMENTS)
    EXPECT([(sent(r, 0, each), r=ranks - 1, 0, -1)])
#undef ARGUMENTS
#define ARGUMENTS from, counts, places, MPI_INTEGER, to, each, MPI_INTEGER, 0, MPI_COMM_WORLD
    IN_EACH_FORM(MPI_Scatterv, MPI_Iscatterv, MPI_Scatterv_init, ARGUMENTS)
    EXPECT(sent(0, places(me + 1), each))
#undef ARGUMENTS
#define ARGUMENTS from, counts, offsets, types, to, counts, offsets, types, MPI_COMM_WORLD
    IN_EACH_FORM(MPI_Alltoallw, MPI_Ialltoallw, MPI_Alltoallw_init, ARGUMENTS)
    EXPECT([(sent(r, places(me + 1), each), r=ranks - 1, 0, -1)])
#undef ARGUMENTS
  end subroutine
end program

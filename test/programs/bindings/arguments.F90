! Special constants, logicals, arrays of handles and large counts reach MPI as C's would.
#include "binding.fh"
program arguments
  use checks
  use, intrinsic :: iso_c_binding
  implicit none
  integer :: left, right, i

  call start()
  left = modulo(me - 1, ranks)
  right = modulo(me + 1, ranks)
  if (is_wanted('bottom')) call bottom()
  if (is_wanted('in_place')) call in_place()
  if (is_wanted('logicals')) call logicals()
  if (is_wanted('empty_group')) call empty_group()
  if (is_wanted('weights')) call weights()
  if (is_wanted('cartesian_types')) call cartesian_types()
  if (is_wanted('remote_types')) call remote_types()
  if (is_wanted('automatic')) call automatic_buffers()
  if (is_wanted('detach')) call detach()
  if (is_wanted('failed_open')) call failed_open()
#ifdef BINDING_mpi_f08
  if (is_wanted('large_counts')) call large_counts()
#endif
  call finish()

contains

  subroutine bottom()
    integer, volatile :: value
    integer(MPI_ADDRESS_KIND) :: address(1)
    HANDLE(MPI_Datatype) :: absolute
    STATUS_OF(status)
    value = me
    call MPI_Get_address(value, address(1), error)
    call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, error)
    call MPI_Type_commit(absolute, error)
    call MPI_Sendrecv_replace(MPI_BOTTOM, 1, absolute, right, 0, left, 0, MPI_COMM_WORLD, &
                              MPI_STATUS_IGNORE, error)
    call MPI_F_sync_reg(value)
    CHECK(value == left)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute, 0, MPI_COMM_WORLD, error)
    CHECK(value == ranks - 1)
    call MPI_Recv(MPI_BOTTOM, 1, absolute, MPI_PROC_NULL, 0, MPI_COMM_WORLD, status, error)
    CHECK(value == ranks - 1 .and. TAG(status) == MPI_ANY_TAG)
    call MPI_Type_free(absolute, error)
  end subroutine

  subroutine in_place()
    integer :: values(ranks), ones(ranks), places(ranks)
    HANDLE(MPI_Datatype) :: types(ranks)
    ones = 1
    places = [(i, i=0, ranks - 1)]
    types = MPI_INTEGER
    values = 100 * me + places
    call MPI_Alltoallw(MPI_IN_PLACE, [0], [0], [MPI_DATATYPE_NULL], values, ones, 4 * places, &
                       types, MPI_COMM_WORLD, error)
    CHECK(all(values == 100 * places + me))
    call MPI_Alltoallv(MPI_IN_PLACE, [0], [0], MPI_DATATYPE_NULL, values, ones, places, &
                       MPI_INTEGER, MPI_COMM_WORLD, error)
    CHECK(all(values == 100 * me + places))
    if (me == 0) then
      call MPI_Scatterv(values, ones, places, MPI_INTEGER, MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, 0, &
                        MPI_COMM_WORLD, error)
    else
      call MPI_Scatterv(ones, [0], [0], MPI_DATATYPE_NULL, values, 1, MPI_INTEGER, 0, &
                        MPI_COMM_WORLD, error)
    end if
    CHECK(values(1) == me)
    values = places
    call MPI_Reduce_scatter_block(MPI_IN_PLACE, values, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, &
                                  error)
    CHECK(values(1) == ranks * me)
  end subroutine

  subroutine logicals()
    HANDLE(MPI_Comm) :: grid, plane
    integer :: sizes(3), place(3)
    logical :: periods(3), votes(2)
    call MPI_Cart_create(MPI_COMM_WORLD, 3, [1, ranks, 1], [.true., .false., .true.], .false., &
                         grid, error)
    call MPI_Cart_sub(grid, [.false., .true., .true.], plane, error)
    call MPI_Cart_get(plane, 2, sizes, periods, place, error)
    CHECK(all(sizes(:2) == [ranks, 1]) .and. all(periods(:2) .eqv. [.false., .true.]))
    call MPI_Comm_free(plane, error)
    call MPI_Comm_free(grid, error)
    votes = [me == 0, .false.]
    call MPI_Allreduce(MPI_IN_PLACE, votes, 2, MPI_LOGICAL, MPI_LOR, MPI_COMM_WORLD, error)
    CHECK(all(votes .eqv. [.true., .false.]))
  end subroutine

  subroutine empty_group()
    HANDLE(MPI_Group) :: world, nobody
    HANDLE(MPI_Comm) :: comm
    integer :: ranges(3, 1), rank
    call MPI_Comm_group(MPI_COMM_WORLD, world, error)
    ranges(:, 1) = [ranks - 1, 0, -1]
    call MPI_Group_range_excl(world, 1, ranges, nobody, error)
    call MPI_Group_rank(nobody, rank, error)
    call MPI_Comm_create(MPI_COMM_WORLD, nobody, comm, error)
    CHECK(rank == MPI_UNDEFINED .and. comm == MPI_COMM_NULL)
    call MPI_Group_free(nobody, error)
    call MPI_Group_free(world, error)
  end subroutine

  subroutine weights()
    HANDLE(MPI_Comm) :: graph
    integer :: sources(1), destinations(1), inward, outward, before
    logical :: is_weighted
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [left], [77], 1, [right], [77], &
                                        MPI_INFO_NULL, .false., graph, error)
    before = sum([MPI_UNWEIGHTED])
    call MPI_Dist_graph_neighbors(graph, 1, sources, MPI_UNWEIGHTED, 1, destinations, &
                                  MPI_UNWEIGHTED, error)
    CHECK(sources(1) == left .and. destinations(1) == right .and. sum([MPI_UNWEIGHTED]) == before)
    call MPI_Comm_free(graph, error)
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 0, sources, MPI_WEIGHTS_EMPTY, 0, &
                                        destinations, MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, .false., &
                                        graph, error)
    call MPI_Dist_graph_neighbors_count(graph, inward, outward, is_weighted, error)
    CHECK(inward == 0 .and. outward == 0 .and. is_weighted)
    call MPI_Comm_free(graph, error)
  end subroutine

  subroutine cartesian_types()
    integer(MPI_ADDRESS_KIND), parameter :: offsets(2) = [0, 4]
    HANDLE(MPI_Comm) :: line
    HANDLE(MPI_Datatype) :: types(2)
    integer :: values(2)
    types = MPI_INTEGER
    values = -1
    call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.false.], .false., line, error)
    call MPI_Neighbor_alltoallw([me, me], [1, 1], offsets, types, values, [1, 1], offsets, types, &
                                line, error)
    CHECK(values(1) == me - 1 .and. values(2) == merge(-1, me + 1, me == ranks - 1))
    call MPI_Comm_free(line, error)
  end subroutine

  ! Rank 0 faces all the others, so it has more datatypes than its own group has ranks.
  subroutine remote_types()
    HANDLE(MPI_Comm) :: side, bridge
    HANDLE(MPI_Datatype) :: types(ranks)
    HANDLE(MPI_Request) :: request
    integer, asynchronous :: input(ranks), output(ranks), ones(ranks), offsets(ranks)
    if (ranks == 1) return
    call MPI_Comm_split(MPI_COMM_WORLD, min(me, 1), 0, side, error)
    call MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, 1 - min(me, 1), 0, bridge, error)
    types = MPI_INTEGER
    ones = 1
    offsets = [(4 * i, i=0, ranks - 1)]
    input = [(100 * me + i, i=1, ranks)]
    call MPI_Ialltoallw(input, ones, offsets, types, output, ones, offsets, types, bridge, &
                        request, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    if (me == 0) CHECK(all(output(:ranks - 1) == [(100 * i + 1, i=1, ranks - 1)]))
    if (me > 0) CHECK(output(1) == me)
    call MPI_Comm_free(bridge, error)
    call MPI_Comm_free(side, error)
  end subroutine

  subroutine send_buffered()
    integer :: values(10000)
    values = me
    call MPI_Bsend(values, size(values), MPI_INTEGER, right, 0, MPI_COMM_WORLD, error)
    call MPI_Recv(values, size(values), MPI_INTEGER, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, &
                  error)
    CHECK(all(values == left))
  end subroutine

  subroutine automatic_buffers()
    type(c_ptr) :: address
    integer :: length
    call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, error)
    call send_buffered()
    call MPI_Buffer_detach(address, length, error)
    call MPI_Comm_attach_buffer(MPI_COMM_WORLD, MPI_BUFFER_AUTOMATIC, 0, error)
    call send_buffered()
    call MPI_Comm_detach_buffer(MPI_COMM_WORLD, address, length, error)
#ifdef BINDING_mpi_f08
    CHECK(c_associated(address, c_loc(MPI_BUFFER_AUTOMATIC)))
#endif
  end subroutine

  subroutine detach()
    integer, target, save :: buffer(11000)
    integer :: length
#ifdef BINDING_mpi_f08
    type(c_ptr) :: address
#else
    integer :: address(2) = 0
#endif
    call MPI_Buffer_attach(buffer, 4 * size(buffer), error)
    call send_buffered()
    call MPI_Buffer_detach(address, length, error)
    CHECK(length == 4 * size(buffer))
#ifdef BINDING_mpi_f08
    CHECK(c_associated(address, c_loc(buffer)))
#else
    CHECK(all(address == 0))
#endif
  end subroutine

  subroutine failed_open()
    HANDLE(MPI_File) :: file
    call MPI_File_open(MPI_COMM_WORLD, 'absent', MPI_MODE_RDONLY + MPI_MODE_CREATE, MPI_INFO_NULL, &
                       file, error)
    CHECK(class_of(error) == MPI_ERR_AMODE .and. file == MPI_FILE_NULL)
  end subroutine

#ifdef BINDING_mpi_f08
  subroutine large_counts()
    integer(MPI_COUNT_KIND), parameter :: many = 3000000000_MPI_COUNT_KIND, two = 2
    integer(MPI_COUNT_KIND) :: bytes, counts(ranks)
    integer(MPI_ADDRESS_KIND) :: places(ranks)
    integer :: values(2), gathered(ranks), small
    type(MPI_Datatype) :: large
    type(MPI_File) :: file
    call MPI_Type_contiguous(many, MPI_INTEGER, large)
    call MPI_Type_size(large, bytes)
    call MPI_Type_size(large, small)
    CHECK(bytes == 4 * many .and. small == MPI_UNDEFINED)
    call MPI_Type_free(large)

    counts = 1
    places = [(i, i=0, ranks - 1)]
    call MPI_Allgatherv(me, counts(1), MPI_INTEGER, gathered, counts, places, MPI_INTEGER, &
                        MPI_COMM_WORLD)
    CHECK(all(gathered == places))

    call MPI_File_open(MPI_COMM_WORLD, 'large.data', MPI_MODE_CREATE + MPI_MODE_RDWR, &
                       MPI_INFO_NULL, file)
    call MPI_File_write_at_all(file, 8 * places(me + 1), [me, 7], two, MPI_INTEGER, &
                               MPI_STATUS_IGNORE)
    values = -1
    call MPI_File_read_at(file, 8 * places(me + 1), values, two, MPI_INTEGER, MPI_STATUS_IGNORE)
    CHECK(all(values == [me, 7]))
    call MPI_File_close(file)
  end subroutine
#endif
end program

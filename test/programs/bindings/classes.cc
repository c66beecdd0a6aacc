// The C++ binding: exceptions, callbacks, indices and booleans.
#include <mpi.h>

#include <cstdio>
#include <cstring>

#define CHECK(condition) check(condition, __LINE__)

static int handled, deletions;

static void check(bool condition, int line)
{
    if (!condition) {
        std::fprintf(stderr, "failed at line %d\n", line);
        MPI::COMM_WORLD.Abort(1);
    }
}

static void exceptions()
{
    MPI::Intracomm comm = MPI::COMM_WORLD.Dup();
    int error_class = MPI::SUCCESS;
    comm.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    try {
        comm.Bcast(&error_class, 1, MPI::INT, comm.Get_size());
    } catch (MPI::Exception &exception) {
        error_class = exception.Get_error_class();
        CHECK(std::strstr(exception.Get_error_string(), "root") != nullptr);
    }
    CHECK(error_class == MPI::ERR_ROOT);
    comm.Free();
}

static void handle(MPI::Comm &comm, int *code, ...)
{
    MPI::Group group = comm.Get_group();
    handled = MPI::Get_error_class(*code);
    group.Free();
}

static void handlers()
{
    MPI::Intracomm comm = MPI::COMM_WORLD.Dup();
    MPI::Errhandler handler = MPI::Comm::Create_errhandler(handle);
    comm.Set_errhandler(handler);
    handler.Free();
    comm.Bcast(&handled, 1, MPI::INT, comm.Get_size());
    CHECK(handled == MPI::ERR_ROOT);
    comm.Free();
}

static int count_deletion(MPI::Comm &, int, void *value, void *)
{
    ++*static_cast<int *>(value);
    return MPI::SUCCESS;
}

static void attributes()
{
    int keyval = MPI::Comm::Create_keyval(MPI::Comm::DUP_FN, count_deletion, nullptr);
    MPI::COMM_WORLD.Set_attr(keyval, &deletions);
    MPI::Intracomm copy = MPI::COMM_WORLD.Dup();
    void *value = nullptr;
    CHECK(copy.Get_attr(keyval, &value) && value == &deletions);
    copy.Free();
    MPI::COMM_WORLD.Delete_attr(keyval);
    CHECK(deletions == 2 && !MPI::COMM_WORLD.Get_attr(keyval, &value));
    MPI::Comm::Free_keyval(keyval);
}

static void add(const void *input, void *output, int count, const MPI::Datatype &datatype)
{
    CHECK(datatype == MPI::INT);
    for (int i = 0; i < count; i++)
        static_cast<int *>(output)[i] += static_cast<const int *>(input)[i];
}

static void operations()
{
    MPI::Op sum;
    int value = 1;
    sum.Init(add, true);
    MPI::COMM_WORLD.Allreduce(MPI::IN_PLACE, &value, 1, MPI::INT, sum);
    CHECK(value == MPI::COMM_WORLD.Get_size());
    sum.Free();
}

static void indices()
{
    MPI::Request requests[3];
    MPI::Status statuses[3];
    int value, found[3];
    CHECK(MPI::Request::Waitany(3, requests) == MPI::UNDEFINED);
    CHECK(MPI::Request::Waitsome(3, requests, found) == MPI::UNDEFINED);
    requests[2] = MPI::COMM_SELF.Irecv(&value, 1, MPI::INT, 0, 7);
    CHECK(!MPI::Request::Testany(3, requests, found[0]) && found[0] == MPI::UNDEFINED);
    MPI::COMM_SELF.Send(&handled, 1, MPI::INT, 0, 7);
    CHECK(MPI::Request::Waitsome(3, requests, found, statuses) == 1 && found[0] == 2);
    CHECK(statuses[0].Get_tag() == 7 && requests[2] == MPI::REQUEST_NULL);
}

static void booleans()
{
    enum { DIMENSIONS = 14 };
    int sizes[DIMENSIONS], place[1];
    bool periods[DIMENSIONS], kept[DIMENSIONS];
    for (int i = 0; i < DIMENSIONS; i++) {
        sizes[i] = i == 0 ? MPI::COMM_WORLD.Get_size() : 1;
        periods[i] = kept[i] = i == DIMENSIONS - 1;
    }
    MPI::Cartcomm grid = MPI::COMM_WORLD.Create_cart(DIMENSIONS, sizes, periods, false);
    MPI::Cartcomm line = grid.Sub(kept);
    CHECK(line.Get_dim() == 1);
    line.Get_topo(1, sizes, periods, place);
    CHECK(sizes[0] == 1 && periods[0]);
    line.Free();
    grid.Free();
}

// Rank 0 faces all the others, so it has more datatypes than its own group has ranks.
static void remote_types()
{
    enum { MOST_RANKS = 64 };
    int rank = MPI::COMM_WORLD.Get_rank();
    int input[MOST_RANKS], output[MOST_RANKS], ones[MOST_RANKS], offsets[MOST_RANKS];
    MPI::Datatype types[MOST_RANKS];
    for (int i = 0; i < MOST_RANKS; i++) {
        input[i] = rank;
        ones[i] = 1;
        offsets[i] = i * static_cast<int>(sizeof(int));
        types[i] = MPI::INT;
    }
    MPI::Intracomm side = MPI::COMM_WORLD.Split(rank > 0, 0);
    MPI::Intercomm bridge = side.Create_intercomm(0, MPI::COMM_WORLD, rank == 0, 0);
    bridge.Alltoallw(input, ones, offsets, types, output, ones, offsets, types);
    for (int i = 0; i < bridge.Get_remote_size(); i++)
        CHECK(output[i] == (rank == 0 ? i + 1 : 0));
    MPI::COMM_WORLD.Alltoallw(MPI::IN_PLACE, nullptr, nullptr, nullptr, input, ones, offsets,
                              types);
    for (int i = 0; i < MPI::COMM_WORLD.Get_size(); i++)
        CHECK(input[i] == i);
    bridge.Free();
    side.Free();
}

int main(int argc, char **argv)
{
    MPI::Init_thread(argc, argv, MPI::THREAD_MULTIPLE);
    exceptions();
    handlers();
    attributes();
    operations();
    indices();
    booleans();
    remote_types();
    if (MPI::COMM_WORLD.Get_rank() == 0)
        std::puts("ok");
    MPI::Finalize();
}

/* Broadcasts one element of a datatype with a million records, each of mixed types and with gaps.
 * Segments then start and end inside a record, and far into the element. */
#include "netmod/check.h"

#include <stddef.h>

enum { RECORDS = 1 << 20, STRIDE = 2 };

struct record {
    char letter;
    double weight;
    int index;
};

static MPI_Datatype every_other_record(void)
{
    MPI_Datatype record, all;
    MPI_Type_create_struct(3, (int[]){1, 1, 1},
                           (MPI_Aint[]){offsetof(struct record, letter),
                                        offsetof(struct record, weight),
                                        offsetof(struct record, index)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_INT}, &record);
    MPI_Type_create_hvector(RECORDS, 1, STRIDE * sizeof(struct record), record, &all);
    MPI_Type_commit(&all);
    MPI_Type_free(&record);
    return all;
}

static struct record record_at(int i)
{
    return i % STRIDE ? (struct record){0} : (struct record){(char) (i % 127), i + 0.5, i};
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Datatype type = every_other_record();
    struct record *records = zeroed(sizeof *records * RECORDS * STRIDE);
    for (int i = 0; world_rank() == 1 && i < RECORDS * STRIDE; i++)
        records[i] = record_at(i);
    MPI_Bcast(records, 1, type, 1, MPI_COMM_WORLD);
    for (int i = 0; i < RECORDS * STRIDE; i++) {
        struct record expected = record_at(i);
        CHECK(records[i].letter == expected.letter && records[i].weight == expected.weight &&
              records[i].index == expected.index);
    }
    MPI_Type_free(&type);
    free(records);
    return finish();
}

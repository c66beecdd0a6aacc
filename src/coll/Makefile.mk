noinst_LIBRARIES += libcoll.a
COLL_LIBS = libcoll.a $(UTIL_LIBS)
libcoll_a_SOURCES = \
    src/coll/allreduce.c src/coll/alltoall.c src/coll/blocks.c src/coll/direct.c \
    src/coll/rooted.c src/coll/scan.c src/coll/planner.h src/coll/stream.h \
    src/coll/board.c src/coll/board.h \
    src/coll/board_calls.c src/coll/board_calls.h \
    src/coll/crossing.c src/coll/crossing.h \
    src/coll/execution.c src/coll/execution.h \
    src/coll/kernels.c src/coll/kernels.h \
    src/coll/layout.c src/coll/layout.h \
    src/coll/plan.c src/coll/plan.h \
    src/coll/round.c src/coll/round.h \
    src/coll/shared_layout.c src/coll/shared_layout.h \
    src/coll/tree.c src/coll/tree.h

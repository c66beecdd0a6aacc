noinst_LIBRARIES += libcoll.a
COLL_LIBS = libcoll.a $(UTIL_LIBS)
libcoll_a_SOURCES = \
    src/coll/kernels.c src/coll/kernels.h \
    src/coll/order.c src/coll/order.h \
    src/coll/plan/allreduce.c \
    src/coll/plan/alltoall.c \
    src/coll/plan/blocks.c \
    src/coll/plan/crossing.c src/coll/plan/crossing.h \
    src/coll/plan/direct.c \
    src/coll/plan/execution.c src/coll/plan/execution.h \
    src/coll/plan/layout.c src/coll/plan/layout.h \
    src/coll/plan/layout_cache.c src/coll/plan/layout_cache.h \
    src/coll/plan/plan.c src/coll/plan/plan.h \
    src/coll/plan/planner.h \
    src/coll/plan/rooted.c \
    src/coll/plan/round.c src/coll/plan/round.h \
    src/coll/plan/scan.c \
    src/coll/plan/segments.c \
    src/coll/plan/tree.c src/coll/plan/tree.h \
    src/coll/shared/area.c src/coll/shared/area.h \
    src/coll/shared/calls.c src/coll/shared/calls.h \
    src/coll/shared/fold.c src/coll/shared/fold.h \
    src/coll/shared/groups.c src/coll/shared/groups.h \
    src/coll/shared/method.h \
    src/coll/shared/seat.c src/coll/shared/seat.h \
    src/coll/shared/slices.c src/coll/shared/slices.h \
    src/coll/shared/stages.c src/coll/shared/stages.h \
    src/coll/shared/trees.c src/coll/shared/trees.h \
    src/coll/stream.h

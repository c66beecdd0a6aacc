noinst_LIBRARIES += libtune.a
TUNE_LIBS = libtune.a $(PROFILE_LIBS)
libtune_a_SOURCES = \
    src/tune/results.c src/tune/results.h \
    src/tune/sweep.c src/tune/sweep.h \
    src/tune/trial.c src/tune/trial.h

bin_PROGRAMS += vmitune
dist_man_MANS += man/vmitune.1
vmitune_SOURCES = src/tune/vmitune.c src/launch/mpirun/option_table.c
vmitune_LDADD = libtune.a $(mpirun_LDADD)

if BUILD_LIBMPI
tunedir = $(pkglibexecdir)
tune_PROGRAMS = vmitune-benchmark
vmitune_benchmark_SOURCES = src/tune/benchmark.c
vmitune_benchmark_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CPPFLAGS)
vmitune_benchmark_LDFLAGS = $(AM_LDFLAGS) -Wl,-rpath,'$$ORIGIN/../../lib':$(libdir)
vmitune_benchmark_LDADD = $(LIBMPI) $(UTIL_LIBS) -lm
$(vmitune_benchmark_OBJECTS): mpich.stamp
endif

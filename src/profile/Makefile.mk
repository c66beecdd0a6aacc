noinst_LIBRARIES += libprofile.a liballocator.a
PROFILE_LIBS = liballocator.a libprofile.a $(CHANNEL_LIBS) $(SQLITE_LIBS) $(JANSSON_LIBS) \
    $(METIS_LIBS) -lm
libprofile_a_SOURCES = \
    src/profile/advice.c src/profile/advice.h \
    src/profile/bisection.c src/profile/bisection.h \
    src/profile/database.c src/profile/database.h \
    src/profile/date.c src/profile/date.h \
    src/profile/escape.c src/profile/escape.h \
    src/profile/export.c src/profile/export.h src/profile/report.c \
    src/profile/graph.c src/profile/graph.h \
    src/profile/heat_map.c src/profile/heat_map.h \
    src/profile/losses.c src/profile/losses.h \
    src/profile/monitor.c src/profile/monitor.h \
    src/profile/partition.c src/profile/partition.h \
    src/profile/profile.c src/profile/profile.h \
    src/profile/recorder.c src/profile/recorder.h \
    src/profile/service.c src/profile/service.h \
    src/profile/store.c src/profile/store.h \
    src/profile/text_report.c \
    src/profile/time_report.c src/profile/time_report.h \
    src/profile/times.c src/profile/times.h \
    src/profile/totals.c src/profile/totals.h \
    src/profile/verdict.c src/profile/verdict.h

include_HEADERS += src/grid/allocator/vmi_allocator.h
liballocator_a_SOURCES = \
    src/grid/allocator/allocator.c src/grid/allocator/allocator.h src/grid/allocator/module.h \
    src/grid/allocator/builtin.c src/grid/allocator/call.c src/grid/allocator/hint.c \
    src/grid/allocator/process.c

bin_PROGRAMS += vmicollect mincut vmiprofile
dist_man_MANS += man/vmicollect.1 man/mincut.1 man/vmiprofile.1
vmicollect_SOURCES = src/profile/vmicollect.c
vmicollect_LDADD = $(PROFILE_LIBS)
mincut_SOURCES = src/profile/mincut.c
mincut_LDADD = $(PROFILE_LIBS)
vmiprofile_SOURCES = src/profile/vmiprofile.c
vmiprofile_LDADD = $(PROFILE_LIBS)
EXTRA_DIST += examples/jacobi.c examples/round_robin_allocator.c

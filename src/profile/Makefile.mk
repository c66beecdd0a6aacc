noinst_LIBRARIES += libprofile.a liballocator.a
PROFILE_LIBS = liballocator.a libprofile.a $(CHANNEL_LIBS) $(SQLITE_LIBS) $(METIS_LIBS) -lm
libprofile_a_SOURCES = \
    src/profile/bisection.c src/profile/bisection.h \
    src/profile/database.c src/profile/database.h \
    src/profile/graph.c src/profile/graph.h \
    src/profile/partition.c src/profile/partition.h \
    src/profile/profile.c src/profile/profile.h \
    src/profile/recorder.c src/profile/recorder.h \
    src/profile/service.c src/profile/service.h \
    src/profile/store.c src/profile/store.h \
    src/profile/totals.c src/profile/totals.h

include_HEADERS += src/grid/vmi_allocator.h
liballocator_a_SOURCES = \
    src/grid/allocator.c src/grid/allocator.h src/grid/allocator_module.h \
    src/grid/allocator_builtin.c src/grid/allocator_call.c src/grid/allocator_hint.c \
    src/grid/allocator_process.c

noinst_LIBRARIES += libutil.a
UTIL_LIBS = libutil.a $(EXPAT_LIBS)
libutil_a_SOURCES = \
    src/util/base.h src/util/clock.h src/util/copy.h src/util/list.h src/util/roster.h \
    src/util/account.c src/util/account.h \
    src/util/config.c src/util/config.h \
    src/util/counters.c src/util/counters.h \
    src/util/descriptor_service.c src/util/descriptor_service.h \
    src/util/job_data.c src/util/job_data.h \
    src/util/id_table.c src/util/id_table.h \
    src/util/log.c src/util/log.h \
    src/util/memory.c src/util/memory.h \
    src/util/names.c src/util/names.h \
    src/util/options.c src/util/options.h \
    src/util/specfile.c src/util/specfile.h \
    src/util/tunables.c src/util/tunables.h \
    src/util/shared_memory.c src/util/shared_memory.h \
    src/util/status.c src/util/status.h \
    src/util/distance.c src/util/distance.h \
    src/util/strided.c src/util/strided.h \
    src/util/thread.c src/util/thread.h \
    src/util/wire.c src/util/wire.h \
    src/util/words.c src/util/words.h

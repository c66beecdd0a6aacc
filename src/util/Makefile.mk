noinst_LIBRARIES += libutil.a
UTIL_LIBS = libutil.a $(EXPAT_LIBS)
libutil_a_SOURCES = \
    src/util/account.c src/util/account.h \
    src/util/base.h \
    src/util/clock.h \
    src/util/config/config.c src/util/config/config.h \
    src/util/config/devices.h \
    src/util/config/specfile.c src/util/config/specfile.h \
    src/util/config/tunables.c src/util/config/tunables.h \
    src/util/copy.h \
    src/util/descriptors.c src/util/descriptors.h \
    src/util/graph/graph.c src/util/graph/graph.h \
    src/util/graph/refine.c src/util/graph/refine.h \
    src/util/id_table.c src/util/id_table.h \
    src/util/job/address_book.c src/util/job/address_book.h \
    src/util/job/counters.c src/util/job/counters.h \
    src/util/job/job_data.c src/util/job/job_data.h \
    src/util/job/meter.c src/util/job/meter.h \
    src/util/job/program.c src/util/job/program.h \
    src/util/job/pulse.c src/util/job/pulse.h \
    src/util/job/roster.h \
    src/util/list.h \
    src/util/log.c src/util/log.h \
    src/util/memory.c src/util/memory.h \
    src/util/names.c src/util/names.h \
    src/util/options.c src/util/options.h \
    src/util/processor.c src/util/processor.h \
    src/util/replay.h \
    src/util/shared/descriptor_service.c src/util/shared/descriptor_service.h \
    src/util/shared/distance.c src/util/shared/distance.h \
    src/util/shared/shared_memory.c src/util/shared/shared_memory.h \
    src/util/signal_name.h \
    src/util/status.c src/util/status.h \
    src/util/strided.c src/util/strided.h \
    src/util/text.c src/util/text.h \
    src/util/thread.c src/util/thread.h \
    src/util/wire.c src/util/wire.h \
    src/util/words.c src/util/words.h

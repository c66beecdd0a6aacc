noinst_LIBRARIES += libprocess.a
PROCESS_LIBS = libprocess.a $(UTIL_LIBS)
libprocess_a_SOURCES = \
    src/netmod/process/file_limit.c src/netmod/process/file_limit.h \
    src/netmod/process/own_process.c src/netmod/process/own_process.h

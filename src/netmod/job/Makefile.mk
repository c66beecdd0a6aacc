noinst_LIBRARIES += libjob.a
JOB_LIBS = libjob.a $(UTIL_LIBS) $(PMIX_LIBS)
libjob_a_SOURCES = \
    src/netmod/job/client.c src/netmod/job/client.h \
    src/netmod/job/discover.c \
    src/netmod/job/dynamic.c \
    src/netmod/job/job.c src/netmod/job/job.h

noinst_LIBRARIES += libjob.a
JOB_LIBS = libjob.a $(UTIL_LIBS) $(PMIX_LIBS)
libjob_a_SOURCES = \
    src/netmod/job/client.c src/netmod/job/client.h \
    src/netmod/job/discover.c \
    src/netmod/job/dynamic.c \
    src/netmod/job/job.c src/netmod/job/job.h \
    src/netmod/job/own_mpirun.c
libjob_a_CPPFLAGS = $(AM_CPPFLAGS) -DVMI_BINDIR='"$(bindir)"'

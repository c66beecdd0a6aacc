noinst_LIBRARIES += liblink.a
LINK_LIBS = liblink.a $(DEVICE_LIBS)
liblink_a_SOURCES = src/netmod/link/link.c src/netmod/link/link.h src/netmod/link/state.h \
    src/netmod/link/backlog.c \
    src/netmod/link/devices.c \
    src/netmod/link/guard.h \
    src/netmod/link/open.c \
    src/netmod/link/progress.c \
    src/netmod/link/thread.c

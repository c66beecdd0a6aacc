noinst_LIBRARIES += liblink.a
LINK_LIBS = liblink.a $(DEVICE_LIBS)
liblink_a_SOURCES = \
    src/netmod/link/backlog.c \
    src/netmod/link/devices.c \
    src/netmod/link/events.c \
    src/netmod/link/link.c src/netmod/link/link.h \
    src/netmod/link/links.c \
    src/netmod/link/negotiation.c \
    src/netmod/link/open.c \
    src/netmod/link/progress.c \
    src/netmod/link/sleep.c \
    src/netmod/link/state.h

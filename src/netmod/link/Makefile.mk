noinst_LIBRARIES += liblink.a
LINK_LIBS = liblink.a $(DEVICE_LIBS)
liblink_a_SOURCES = src/netmod/link/link.c src/netmod/link/link.h src/netmod/link/state.h \
    src/netmod/link/backlog.c \
    src/netmod/link/bond.c src/netmod/link/bond.h src/netmod/link/bond_state.h \
    src/netmod/link/bond_chunks.c src/netmod/link/bond_frames.c \
    src/netmod/link/devices.c \
    src/netmod/link/fabric.c src/netmod/link/fabric.h \
    src/netmod/link/fabric_setup.c \
    src/netmod/link/guard.h \
    src/netmod/link/guests.c \
    src/netmod/link/open.c \
    src/netmod/link/progress.c \
    src/netmod/link/thread.c

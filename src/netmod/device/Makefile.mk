noinst_LIBRARIES += libdevice.a
DEVICE_LIBS = libdevice.a $(CONNECT_LIBS)
libdevice_a_SOURCES = \
    src/netmod/device/bond/bond.c src/netmod/device/bond/bond.h \
    src/netmod/device/bond/chunks.c \
    src/netmod/device/bond/frames.c \
    src/netmod/device/bond/state.h \
    src/netmod/device/device.h \
    src/netmod/device/drivers.c src/netmod/device/drivers.h \
    src/netmod/device/frame.h \
    src/netmod/device/shm/doorbell.c src/netmod/device/shm/doorbell.h \
    src/netmod/device/shm/fifo.h \
    src/netmod/device/shm/frames.c \
    src/netmod/device/shm/guests.c \
    src/netmod/device/shm/segment.c \
    src/netmod/device/shm/shm.c src/netmod/device/shm/shm.h \
    src/netmod/device/shm/single_copy.c \
    src/netmod/device/tcp/connection.c \
    src/netmod/device/tcp/endpoint.c \
    src/netmod/device/tcp/format.h \
    src/netmod/device/tcp/pipe.c src/netmod/device/tcp/pipe.h \
    src/netmod/device/tcp/plain.c \
    src/netmod/device/tcp/poll.c \
    src/netmod/device/tcp/resume.c \
    src/netmod/device/tcp/session.c src/netmod/device/tcp/session.h \
    src/netmod/device/tcp/state.h \
    src/netmod/device/tcp/stream.c \
    src/netmod/device/tcp/tcp.c \
    src/netmod/device/trunk/mailroom.c src/netmod/device/trunk/mailroom.h \
    src/netmod/device/trunk/packet.h \
    src/netmod/device/trunk/trunk.c src/netmod/device/trunk/trunk.h

include src/netmod/device/modules.mk

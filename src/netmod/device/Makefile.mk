noinst_LIBRARIES += libdevice.a
DEVICE_LIBS = libdevice.a $(NET_LIBS)
libdevice_a_SOURCES = src/netmod/device/device.h src/netmod/device/frame.h \
    src/netmod/device/shm/doorbell.c src/netmod/device/shm/doorbell.h \
    src/netmod/device/shm/frames.c src/netmod/device/shm/lane.h \
    src/netmod/device/shm/shm.c src/netmod/device/shm/shm.h \
    src/netmod/device/shm/single_copy.c src/netmod/device/shm/warm.c \
    src/netmod/device/tcp/allowance.c src/netmod/device/tcp/allowance.h \
    src/netmod/device/tcp/connection.c \
    src/netmod/device/tcp/contact.c \
    src/netmod/device/tcp/contact.h \
    src/netmod/device/tcp/file_limit.c src/netmod/device/tcp/file_limit.h \
    src/netmod/device/tcp/format.h \
    src/netmod/device/tcp/guests.c \
    src/netmod/device/tcp/handshake.c \
    src/netmod/device/tcp/flush.c \
    src/netmod/device/tcp/lane.c \
    src/netmod/device/tcp/listener.c \
    src/netmod/device/tcp/pipe.c \
    src/netmod/device/tcp/pipe.h \
    src/netmod/device/tcp/poll.c \
    src/netmod/device/tcp/rails.c \
    src/netmod/device/tcp/resume.c \
    src/netmod/device/tcp/search.c \
    src/netmod/device/tcp/segment.c \
    src/netmod/device/tcp/session.c \
    src/netmod/device/tcp/session.h \
    src/netmod/device/tcp/state.h \
    src/netmod/device/tcp/stream.c \
    src/netmod/device/tcp/tcp.c \
    src/netmod/device/tcp/tcp.h

include src/netmod/device/modules.mk

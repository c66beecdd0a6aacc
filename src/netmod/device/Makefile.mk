noinst_LIBRARIES += libdevice.a
DEVICE_LIBS = libdevice.a $(UTIL_LIBS)
libdevice_a_SOURCES = src/netmod/device/device.h src/netmod/device/frame.h \
    src/netmod/device/shm/doorbell.c src/netmod/device/shm/doorbell.h \
    src/netmod/device/shm/frames.c src/netmod/device/shm/lane.h \
    src/netmod/device/shm/shm.c src/netmod/device/shm/shm.h \
    src/netmod/device/shm/single_copy.c

include src/netmod/device/modules.mk

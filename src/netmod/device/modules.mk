## The verbs, UCX and libfabric devices. libmpi looks for them in a folder beside itself.
noinst_LIBRARIES += libregistration.a
REGISTRATION_LIBS = libregistration.a libutil.a
libregistration_a_SOURCES = src/netmod/device/module.h \
    src/netmod/device/registration/cache.c src/netmod/device/registration/cache.h \
    src/netmod/device/registration/gpu.c src/netmod/device/registration/gpu.h \
    src/netmod/device/registration/watch.c src/netmod/device/registration/watch.h

moduleexecdir = $(pkglibdir)
moduleexec_PROGRAMS =
MODULE_LINK_FLAGS = $(AM_LDFLAGS) -shared

if HAVE_VERBS
noinst_LIBRARIES += libverbs_device.a
VERBS_DEVICE_LIBS = libverbs_device.a $(REGISTRATION_LIBS) $(VERBS_LIBS)
libverbs_device_a_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS:-I%=-isystem %)
libverbs_device_a_SOURCES = src/netmod/device/verbs/verbs.c src/netmod/device/verbs/verbs.h \
    src/netmod/device/verbs/buffers.c \
    src/netmod/device/verbs/connection.c \
    src/netmod/device/verbs/events.c \
    src/netmod/device/verbs/fabric.c src/netmod/device/verbs/fabric.h \
    src/netmod/device/verbs/path.c src/netmod/device/verbs/path.h \
    src/netmod/device/verbs/port.c src/netmod/device/verbs/port.h \
    src/netmod/device/verbs/receive.c \
    src/netmod/device/verbs/selection.c src/netmod/device/verbs/selection.h \
    src/netmod/device/verbs/send.c \
    src/netmod/device/verbs/slots.c \
    src/netmod/device/verbs/sysfs.c src/netmod/device/verbs/sysfs.h
moduleexec_PROGRAMS += lib/mpich-vmi/verbs.so
lib_mpich_vmi_verbs_so_SOURCES = src/netmod/device/verbs/module.c
lib_mpich_vmi_verbs_so_LDFLAGS = $(MODULE_LINK_FLAGS)
lib_mpich_vmi_verbs_so_LDADD = $(VERBS_DEVICE_LIBS)
endif

if HAVE_UCX
noinst_LIBRARIES += libucx_device.a
UCX_DEVICE_LIBS = libucx_device.a libnet.a $(REGISTRATION_LIBS) $(UCX_LIBS)
libucx_device_a_CPPFLAGS = $(AM_CPPFLAGS) $(UCX_CFLAGS:-I%=-isystem %)
## Some of its headers use asm.
libucx_device_a_CFLAGS = $(AM_CFLAGS) -std=gnu11
libucx_device_a_SOURCES = src/netmod/device/ucx/ucx.c src/netmod/device/ucx/ucx.h \
    src/netmod/device/ucx/chunks.c \
    src/netmod/device/ucx/endpoint.c \
    src/netmod/device/ucx/handover.c \
    src/netmod/device/ucx/probe.c \
    src/netmod/device/ucx/quiet.c src/netmod/device/ucx/quiet.h \
    src/netmod/device/ucx/receive.c \
    src/netmod/device/ucx/send.c \
    src/netmod/device/ucx/settings.c src/netmod/device/ucx/settings.h
moduleexec_PROGRAMS += lib/mpich-vmi/ucx.so
lib_mpich_vmi_ucx_so_SOURCES = src/netmod/device/ucx/module.c
lib_mpich_vmi_ucx_so_LDFLAGS = $(MODULE_LINK_FLAGS)
lib_mpich_vmi_ucx_so_LDADD = $(UCX_DEVICE_LIBS)
endif

if HAVE_OFI
noinst_LIBRARIES += libofi_device.a
libofi_device_a_CPPFLAGS = $(AM_CPPFLAGS) $(OFI_CFLAGS:-I%=-isystem %)
libofi_device_a_SOURCES = src/netmod/device/ofi/ofi.c src/netmod/device/ofi/state.h \
    src/netmod/device/ofi/adapter.c src/netmod/device/ofi/adapter.h \
    src/netmod/device/ofi/chunks.c \
    src/netmod/device/ofi/connection.c \
    src/netmod/device/ofi/endpoint.c \
    src/netmod/device/ofi/memory.c \
    src/netmod/device/ofi/plan.c \
    src/netmod/device/ofi/progress.c \
    src/netmod/device/ofi/provider.c src/netmod/device/ofi/provider.h \
    src/netmod/device/ofi/receive.c \
    src/netmod/device/ofi/rma.c \
    src/netmod/device/ofi/send.c
moduleexec_PROGRAMS += lib/mpich-vmi/ofi.so
lib_mpich_vmi_ofi_so_SOURCES = src/netmod/device/ofi/module.c
lib_mpich_vmi_ofi_so_LDFLAGS = $(MODULE_LINK_FLAGS)
lib_mpich_vmi_ofi_so_LDADD = libofi_device.a libnet.a $(REGISTRATION_LIBS) $(OFI_LIBS) $(OPENSSL_LIBS)
endif

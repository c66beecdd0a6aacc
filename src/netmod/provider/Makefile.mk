## The libfabric provider. It stays loaded, since a thread of the core's may outlive its last domain.
if HAVE_OFI
providerexecdir = $(libdir)/libfabric
providerexec_PROGRAMS = lib/libfabric/libvmi-fi.so
lib_libfabric_libvmi_fi_so_CPPFLAGS = $(AM_CPPFLAGS) $(OFI_CFLAGS:-I%=-isystem %)
lib_libfabric_libvmi_fi_so_LDFLAGS = $(AM_LDFLAGS) -shared -Wl,-z,nodelete
lib_libfabric_libvmi_fi_so_LDADD = libprocess.a $(PROTOCOL_LIBS) $(OFI_LIBS)
lib_libfabric_libvmi_fi_so_SOURCES = \
    src/netmod/provider/address_vector.c \
    src/netmod/provider/arithmetic.c src/netmod/provider/arithmetic.h \
    src/netmod/provider/atomic.c \
    src/netmod/provider/binding.c \
    src/netmod/provider/completion_queue.c \
    src/netmod/provider/counter.c \
    src/netmod/provider/cursor.c src/netmod/provider/cursor.h \
    src/netmod/provider/domain.c \
    src/netmod/provider/drain.c \
    src/netmod/provider/endpoint.c \
    src/netmod/provider/event_queue.c \
    src/netmod/provider/format.h \
    src/netmod/provider/info.c \
    src/netmod/provider/limits.h \
    src/netmod/provider/operation.c \
    src/netmod/provider/peers.c \
    src/netmod/provider/progress.c \
    src/netmod/provider/provider.c \
    src/netmod/provider/receive.c \
    src/netmod/provider/region.c \
    src/netmod/provider/rma.c \
    src/netmod/provider/send.c \
    src/netmod/provider/state.h \
    src/netmod/provider/target.c
dist_man_MANS += man/fi_vmi.7
endif

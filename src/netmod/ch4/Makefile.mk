## libmpi is MPICH's cached archives linked with the glue and all that lies below it.
## The link named mpich leads to the cache's folder.
BUILT_SOURCES += mpich.stamp
CLEANFILES += mpich mpich.stamp
EXTRA_DIST += src/netmod/ch4/mpich src/netmod/ch4/exports.map src/netmod/ch4/.clang-tidy

## Asks every time, since the cache can be emptied; the stamp changes only when the answer does.
mpich.stamp: FORCE
	@built=$$(CC='$(CC)' CXX='$(CXX)' FC='$(FC)' $(srcdir)/maint/build-mpich '$(MPICH_SOURCE)') && \
	if test "$$built" != "$$(readlink mpich)" || test ! -f $@; then \
	    ln -sfn "$$built" mpich && touch $@; fi
FORCE:

noinst_LIBRARIES += libglue.a
libglue_a_CPPFLAGS = $(AM_CPPFLAGS) -isystem mpich/internal @mpich/include-flags
libglue_a_CFLAGS = $(AM_CFLAGS) -std=gnu11 -fno-strict-aliasing
libglue_a_SOURCES = \
    src/netmod/ch4/alarm.c src/netmod/ch4/alarm.h \
    src/netmod/ch4/api/abi.c \
    src/netmod/ch4/api/entry.h \
    src/netmod/ch4/api/handles.c \
    src/netmod/ch4/api/hardware.c \
    src/netmod/ch4/api/mpi5_proto.h \
    src/netmod/ch4/api/request_state.c \
    src/netmod/ch4/api/status.c \
    src/netmod/ch4/architectures.c src/netmod/ch4/architectures.h \
    src/netmod/ch4/coll/buffer.c src/netmod/ch4/coll/buffer.h \
    src/netmod/ch4/coll/communicator.c src/netmod/ch4/coll/communicator.h \
    src/netmod/ch4/coll/context_ids.c \
    src/netmod/ch4/coll/describe.h \
    src/netmod/ch4/coll/entry.c \
    src/netmod/ch4/coll/hooks.h \
    src/netmod/ch4/coll/operation.c src/netmod/ch4/coll/operation.h \
    src/netmod/ch4/coll/progress_thread.c src/netmod/ch4/coll/progress_thread.h \
    src/netmod/ch4/coll/reducer.c src/netmod/ch4/coll/reducer.h \
    src/netmod/ch4/coll/reorder.c \
    src/netmod/ch4/coll/shm_coll.c src/netmod/ch4/coll/shm_coll.h \
    src/netmod/ch4/coll/small_input.c src/netmod/ch4/coll/small_input.h \
    src/netmod/ch4/coll/traffic.c src/netmod/ch4/coll/traffic.h \
    src/netmod/ch4/cursor.c src/netmod/ch4/cursor.h \
    src/netmod/ch4/datatype.c src/netmod/ch4/datatype.h \
    src/netmod/ch4/defaults.c \
    src/netmod/ch4/describe.c src/netmod/ch4/describe.h \
    src/netmod/ch4/dynamic/contacts.c src/netmod/ch4/dynamic/contacts.h \
    src/netmod/ch4/dynamic/guests.c src/netmod/ch4/dynamic/guests.h \
    src/netmod/ch4/dynamic/name_service.c \
    src/netmod/ch4/dynamic/ports.c \
    src/netmod/ch4/dynamic/spawn.c \
    src/netmod/ch4/fortran/section.h \
    src/netmod/ch4/fortran/section_copy.c \
    src/netmod/ch4/fortran/section_type.c \
    src/netmod/ch4/glue.c src/netmod/ch4/glue.h \
    src/netmod/ch4/host_memory.c src/netmod/ch4/host_memory.h \
    src/netmod/ch4/lifecycle.c \
    src/netmod/ch4/mpich_release.h \
    src/netmod/ch4/p2p/out_of_band.c src/netmod/ch4/p2p/out_of_band.h \
    src/netmod/ch4/p2p/receive.c src/netmod/ch4/p2p/receive.h \
    src/netmod/ch4/p2p/routes.c src/netmod/ch4/p2p/routes.h \
    src/netmod/ch4/p2p/send.c \
    src/netmod/ch4/p2p/sendrecv.c \
    src/netmod/ch4/p2p/shortcuts.c src/netmod/ch4/p2p/shortcuts.h \
    src/netmod/ch4/postponed.c src/netmod/ch4/postponed.h \
    src/netmod/ch4/process_manager.c \
    src/netmod/ch4/progress.c \
    src/netmod/ch4/rma/active.c src/netmod/ch4/rma/active.h \
    src/netmod/ch4/rma/active_send.c src/netmod/ch4/rma/active_send.h \
    src/netmod/ch4/rma/arithmetic.c src/netmod/ch4/rma/arithmetic.h \
    src/netmod/ch4/rma/atomics.c \
    src/netmod/ch4/rma/attached.c src/netmod/ch4/rma/attached.h \
    src/netmod/ch4/rma/copy.c \
    src/netmod/ch4/rma/far.c src/netmod/ch4/rma/far.h \
    src/netmod/ch4/rma/fence.c \
    src/netmod/ch4/rma/lock_all.c src/netmod/ch4/rma/lock_all.h \
    src/netmod/ch4/rma/locks.c \
    src/netmod/ch4/rma/long_copy.c src/netmod/ch4/rma/long_copy.h \
    src/netmod/ch4/rma/messages.h \
    src/netmod/ch4/rma/origin.c src/netmod/ch4/rma/origin.h \
    src/netmod/ch4/rma/shortcuts.c \
    src/netmod/ch4/rma/target.c src/netmod/ch4/rma/target.h \
    src/netmod/ch4/rma/tickets.c src/netmod/ch4/rma/tickets.h \
    src/netmod/ch4/rma/visits.c src/netmod/ch4/rma/visits.h \
    src/netmod/ch4/rma/window.c src/netmod/ch4/rma/window.h \
    src/netmod/ch4/site_split.c \
    src/netmod/ch4/tool_variables.c src/netmod/ch4/tool_variables.h \
    src/netmod/ch4/ungranted.c src/netmod/ch4/ungranted.h \
    src/netmod/ch4/waiting_call.c src/netmod/ch4/waiting_call.h
include src/netmod/ch4/io/Makefile.mk
$(libglue_a_OBJECTS): mpich.stamp
GLUE_LIBS = libglue.a $(COLL_LIBS) $(PROTOCOL_LIBS) $(PROCESS_LIBS) $(JOB_LIBS) $(HWLOC_LIBS)

noinst_LIBRARIES += libfortran_glue.a
libfortran_glue_a_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CPPFLAGS)
## Without link-time optimisation, since the Fortran compiler links it.
libfortran_glue_a_CFLAGS = $(AM_CFLAGS) -fno-lto
libfortran_glue_a_SOURCES = src/netmod/ch4/api/fortran.c
$(libfortran_glue_a_OBJECTS): mpich.stamp

## The numbers are MPICH's, whose ABI this is. Debian's build of it has the other names.
MPI_ABI = 12
MPI_LIBRARY_NAMES = libmpi libmpicxx libmpifort
OLDER_NAMES = $(MPI_LIBRARY_NAMES:%=lib/%.names)
EXTRA_DIST += src/netmod/ch4/api/older_names.awk
CLEANFILES += $(OLDER_NAMES)
$(OLDER_NAMES): mpich.stamp src/netmod/ch4/api/older_names.awk
	@$(MKDIR_P) lib
	$(AM_V_GEN)nm --defined-only mpich/$(@:.names=.a) 2>/dev/null | \
	    $(AWK) -f $(srcdir)/src/netmod/ch4/api/older_names.awk >$@
$(MPI_LIBRARY_NAMES:%=lib/%.so.$(MPI_ABI)): $(OLDER_NAMES)
## With an RPATH, unlike a RUNPATH, the program's own RPATH serves our libraries too. So a program
## that brings a newer OpenSSL, as conda's Python does, keeps it when we are preloaded. PMIx's flags
## ask for a RUNPATH, so libmpi's rule says this again after them.
LINK_SHARED = -shared -Wl,-soname,$(@F) -Wl,-z,defs -Wl,--as-needed -Wl,--disable-new-dtags \
    -Wl,-rpath,'$$ORIGIN' $(LDFLAGS) -o $@ $(@:.so.$(MPI_ABI)=.names) \
    -Wl,--whole-archive mpich/lib/$(@F:.so.$(MPI_ABI)=.a) -Wl,--no-whole-archive

## Dropping unused sections also drops MPICH's start-up code, whose PMI calls we do not supply.
lib/libmpi.so.$(MPI_ABI): mpich.stamp $(filter %.a,$(GLUE_LIBS)) src/netmod/ch4/exports.map
	@$(MKDIR_P) lib && ln -sf $(@F) lib/libmpi.so
	$(AM_V_CCLD)$(CC) $(AM_CFLAGS) $(CFLAGS) $(LINK_SHARED) $(IO_LINK_FLAGS) \
	    -Wl,--gc-sections -Wl,--version-script=$(srcdir)/src/netmod/ch4/exports.map \
	    -Wl,--whole-archive libglue.a -Wl,--no-whole-archive \
	    -Wl,--start-group $(GLUE_LIBS) -Wl,--end-group -lm $(LIBS) -Wl,--disable-new-dtags
lib/libmpicxx.so.$(MPI_ABI): mpich.stamp | lib/libmpi.so.$(MPI_ABI)
	$(AM_V_CCLD)$(CXX) $(LINK_SHARED) -Llib -lmpi
lib/libmpifort.so.$(MPI_ABI): mpich.stamp libfortran_glue.a | lib/libmpi.so.$(MPI_ABI)
	$(AM_V_CCLD)$(FC) $(LINK_SHARED) \
	    -Wl,--whole-archive libfortran_glue.a -Wl,--no-whole-archive -Llib -lmpi
## MVAPICH 4 has this ABI under names like libmpi.so.0. Preloading an empty library of that name
## keeps the real one, and all that it needs, out of the process.
MVAPICH_NAMES = $(MPI_LIBRARY_NAMES:%=lib/vmi-mvapich-%.so)
$(MVAPICH_NAMES): | lib/libmpi.so.$(MPI_ABI)
	$(AM_V_CCLD)$(CC) -shared -Wl,-soname,$(@F:vmi-mvapich-%=%.0) $(LDFLAGS) -xc /dev/null -o $@

MPI_SHARED_OBJECTS = $(MPI_LIBRARY_NAMES:%=lib/%.so.$(MPI_ABI)) $(MVAPICH_NAMES)
CLEANFILES += $(MPI_SHARED_OBJECTS) lib/libmpi.so
ALL_HOOKS += $(MPI_SHARED_OBJECTS)

## For an MPI program of our own, in the tree: add MPI_CPPFLAGS and MPI_LIBS, and have it depend on
## LIBMPI and its objects on mpich.stamp.
MPI_CPPFLAGS = -isystem mpich/include
MPI_LIBS = -Llib -lmpi -Wl,-rpath,$(libdir)
LIBMPI = lib/libmpi.so.$(MPI_ABI)

## MPICH's pkg-config file was made for static libraries and a stand-in prefix.
RELOCATE = $(SED) -e 's|^libdir=.*|libdir=$(libdir)|' -e 's|^includedir=.*|includedir=$(includedir)|' \
    -e 's|/VMI_PREFIX|$(prefix)|' -e 's|-O2 -fallow|-fallow|' \
    -e 's|^Libs:.*|Libs: -L$${libdir} -Wl,-rpath,$${libdir} -Wl,--enable-new-dtags -lmpi|'
PKGCONFIG_NAMES = mpich mpich-vmi

INSTALL_HOOKS += install-libmpi
install-libmpi: $(MPI_SHARED_OBJECTS)
	$(MKDIR_P) '$(DESTDIR)$(bindir)' '$(DESTDIR)$(libdir)/pkgconfig' '$(DESTDIR)$(includedir)' \
	    '$(DESTDIR)$(docdir)'
	$(INSTALL_PROGRAM) $(MPI_SHARED_OBJECTS) '$(DESTDIR)$(libdir)'
	cd '$(DESTDIR)$(libdir)' && for name in $(MPI_LIBRARY_NAMES); do \
	    ln -sf $$name.so.$(MPI_ABI) $$name.so && \
	    ln -sf $$name.so.$(MPI_ABI) libmpich$${name#libmpi}.so.$(MPI_ABI) || exit; done
	$(INSTALL_DATA) mpich/include/* $(srcdir)/src/netmod/ch4/api/mpi5_proto.h \
	    '$(DESTDIR)$(includedir)'
	$(SED) -i '/^#include <mpi_proto.h>/a #include "mpi5_proto.h"' '$(DESTDIR)$(includedir)/mpi.h'
	$(INSTALL_DATA) mpich/COPYRIGHT '$(DESTDIR)$(docdir)/COPYRIGHT.mpich'
	for name in $(PKGCONFIG_NAMES); do $(RELOCATE) mpich/lib/pkgconfig/mpich.pc \
	    >'$(DESTDIR)$(libdir)'/pkgconfig/$$name.pc || exit; done

UNINSTALL_HOOKS += uninstall-libmpi
uninstall-libmpi: mpich.stamp
	for name in $(MPI_LIBRARY_NAMES); do rm -f '$(DESTDIR)$(libdir)'/$$name.so \
	    '$(DESTDIR)$(libdir)'/$$name.so.$(MPI_ABI) \
	    '$(DESTDIR)$(libdir)'/libmpich$${name#libmpi}.so.$(MPI_ABI); done
	for file in mpich/include/* mpi5_proto.h; do \
	    rm -f '$(DESTDIR)$(includedir)'/$${file##*/}; done
	for name in $(PKGCONFIG_NAMES); do rm -f '$(DESTDIR)$(libdir)'/pkgconfig/$$name.pc; done
	rm -f '$(DESTDIR)$(docdir)/COPYRIGHT.mpich' '$(DESTDIR)$(libdir)'/vmi-mvapich-*.so

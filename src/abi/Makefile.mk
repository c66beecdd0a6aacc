## libmpi_abi has MPI's standard ABI. It converts arguments, and calls libvmi_abi_core: the same
## code as libmpi, which exports the native MPI_NAME only as vmi_native_NAME.
ABI_LIBRARY = libmpi_abi.so.1
ABI_CORE = libvmi_abi_core.so
ABI_GENERATED = abi/interface abi/mpi.h abi/functions.c abi/native_names abi/native_names.h \
    abi/native_names.ld
CLEANFILES += $(ABI_GENERATED) lib/$(ABI_LIBRARY) lib/$(ABI_CORE)
ALL_HOOKS += abi/mpi.h lib/$(ABI_LIBRARY)
EXTRA_DIST += src/abi/core.map src/abi/exports.map src/abi/functions.awk src/abi/header.awk \
    src/abi/interface.awk src/abi/mpi.h.in src/abi/rules
dist_man_MANS += man/mpicc_abi.1

abi/interface: src/abi/interface.awk src/netmod/ch4/api/mpi5_proto.h mpich.stamp
	@$(MKDIR_P) abi
	$(AM_V_GEN)$(CC) -E -P $(MPI_CPPFLAGS) -include mpi.h \
	    $(srcdir)/src/netmod/ch4/api/mpi5_proto.h -o $@.i && \
	    $(AWK) -f $(srcdir)/src/abi/interface.awk $@.i >$@.new && rm $@.i && mv $@.new $@
abi/mpi.h: src/abi/header.awk src/abi/constants.h abi/interface src/abi/mpi.h.in
	$(AM_V_GEN)$(AWK) -f $^ >$@.new && mv $@.new $@
abi/functions.c: src/abi/functions.awk src/abi/rules abi/interface
	$(AM_V_GEN)$(AWK) -f $^ >$@.new && mv $@.new $@
abi/native_names: abi/interface
	$(AM_V_GEN){ $(SED) -n 's/^[^|]*|MPI_\([^|]*\).*/\1/p' abi/interface && \
	    printf '%s\n' File_c2f File_f2c UNWEIGHTED WEIGHTS_EMPTY T_PVAR_ALL_HANDLES; } >$@
abi/native_names.h: abi/native_names
	$(AM_V_GEN)$(SED) 's/.*/#pragma redefine_extname MPI_& vmi_native_&/' abi/native_names >$@
abi/native_names.ld: abi/native_names
	$(AM_V_GEN)$(SED) 's/.*/vmi_native_& = MPI_&;/' abi/native_names >$@

noinst_LIBRARIES += libabi.a
libabi_a_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CPPFLAGS) -include abi/native_names.h -include mpi.h \
    -include $(srcdir)/src/netmod/ch4/api/mpi5_proto.h
## A wide load of two fields that the library has just stored one by one would stall the processor.
## GCC takes an array of no elements for one that is not filled in.
libabi_a_CFLAGS = $(AM_CFLAGS) -fno-lto -ftree-loop-vectorize -fvect-cost-model=dynamic \
    -Wno-maybe-uninitialized -fno-tree-vectorize
libabi_a_SOURCES = \
    src/abi/arrays.c src/abi/arrays.h \
    src/abi/callbacks.c src/abi/callbacks.h \
    src/abi/constants.h \
    src/abi/datareps.c \
    src/abi/entry.h \
    src/abi/generalized.c \
    src/abi/handles.c src/abi/handles.h \
    src/abi/keyvals.c \
    src/abi/results.c src/abi/results.h \
    src/abi/status.c src/abi/status.h \
    src/abi/values.c src/abi/values.h
nodist_libabi_a_SOURCES = abi/functions.c
$(libabi_a_OBJECTS): abi/native_names.h

## An RPATH, for the reason that libmpi has one.
LINK_ABI = $(CC) $(AM_CFLAGS) $(CFLAGS) -shared -Wl,-soname,$(@F) -Wl,-z,defs -Wl,--as-needed \
    -Wl,--gc-sections -Wl,-rpath,'$$ORIGIN' $(LDFLAGS) -o $@
lib/$(ABI_CORE): mpich.stamp $(filter %.a,$(GLUE_LIBS)) abi/native_names.ld src/abi/core.map
	@$(MKDIR_P) lib
	$(AM_V_CCLD)$(LINK_ABI) $(IO_LINK_FLAGS) -Wl,--version-script=$(srcdir)/src/abi/core.map \
	    abi/native_names.ld -Wl,--whole-archive mpich/lib/libmpi.a libglue.a -Wl,--no-whole-archive \
	    -Wl,--start-group $(GLUE_LIBS) -Wl,--end-group -lm $(LIBS) -Wl,--disable-new-dtags
lib/$(ABI_LIBRARY): libabi.a $(filter %.a,$(UTIL_LIBS)) src/abi/exports.map | lib/$(ABI_CORE)
	$(AM_V_CCLD)$(LINK_ABI) -Wl,--version-script=$(srcdir)/src/abi/exports.map \
	    -Wl,--whole-archive libabi.a -Wl,--no-whole-archive lib/$(ABI_CORE) $(UTIL_LIBS) $(LIBS) \
	    -Wl,--disable-new-dtags

abi_includedir = $(includedir)/mpi_abi

INSTALL_HOOKS += install-abi
install-abi: abi/mpi.h lib/$(ABI_LIBRARY) lib/$(ABI_CORE)
	$(MKDIR_P) '$(DESTDIR)$(libdir)' '$(DESTDIR)$(abi_includedir)' \
	    '$(DESTDIR)$(mandir)/man1'
	$(INSTALL_PROGRAM) lib/$(ABI_LIBRARY) lib/$(ABI_CORE) '$(DESTDIR)$(libdir)'
	ln -sf $(ABI_LIBRARY) '$(DESTDIR)$(libdir)/libmpi_abi.so'
	$(INSTALL_DATA) abi/mpi.h '$(DESTDIR)$(abi_includedir)'
	ln -sf mpicc_abi.1 '$(DESTDIR)$(mandir)/man1/mpicxx_abi.1'

UNINSTALL_HOOKS += uninstall-abi
uninstall-abi:
	for name in $(ABI_LIBRARY) $(ABI_CORE) libmpi_abi.so; do rm -f '$(DESTDIR)$(libdir)'/$$name; done
	rm -f '$(DESTDIR)$(abi_includedir)/mpi.h' '$(DESTDIR)$(mandir)/man1/mpicxx_abi.1'

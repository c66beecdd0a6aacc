## A unit test is test/unit/<layer>/<subject>_test.c, a cmocka program, listed in check_PROGRAMS by
## test/unit/<layer>/Makefile.mk.
if HAVE_CMOCKA
include test/unit/util/Makefile.mk
include test/unit/net/Makefile.mk
include test/unit/coll/Makefile.mk
include test/unit/profile/Makefile.mk
include test/unit/grid/Makefile.mk
include test/unit/launch/Makefile.mk
include test/unit/tune/Makefile.mk
include test/unit/device/Makefile.mk
include test/unit/link/Makefile.mk
include test/unit/forwarder/Makefile.mk
include test/unit/protocol/Makefile.mk
include test/unit/provider/Makefile.mk
endif

## Builds the unit programs without running them.
unit-programs: $(BUILT_SOURCES)
	$(MAKE) $(AM_MAKEFLAGS) $(check_PROGRAMS)

## System tests need an installed tree, so these targets install one inside the build folder.
CHECK_PREFIX = $(abs_builddir)/check-install
check-install: all
	$(MAKE) $(AM_MAKEFLAGS) install DESTDIR= prefix='$(CHECK_PREFIX)' exec_prefix='$(CHECK_PREFIX)' \
	    bindir='$(CHECK_PREFIX)/bin' libdir='$(CHECK_PREFIX)/lib' \
	    includedir='$(CHECK_PREFIX)/include' datarootdir='$(CHECK_PREFIX)/share'
clean-local:
	rm -rf '$(CHECK_PREFIX)'

if BUILD_LIBMPI
check-local: $(check_PROGRAMS) check-install
	$(srcdir)/test/run -build . -prefix '$(CHECK_PREFIX)' $(TEST_FLAGS)
else
check-local: $(check_PROGRAMS)
	$(srcdir)/test/run -build . $(TEST_FLAGS) ^unit/
endif

## All of MPICH's own suite, on shared memory and TCP.
check-mpich: check-install
	$(srcdir)/test/mpich/run -prefix '$(CHECK_PREFIX)' -dtp all $(TEST_FLAGS)
.PHONY: unit-programs check-install check-mpich

EXTRA_DIST += demo .ci .clang-format .clang-tidy .shellcheckrc bench examples test/run \
    test/beds test/fuzz test/lib test/mpich test/programs test/races test/stored test/system
## In EXTRA_DIST, "check" would run the target of that name. Sources are found rather than listed,
## since a forgotten header shows only in someone else's build.
dist-hook:
	cd $(srcdir) && { ls | grep -E '^(check|LICENSE|.*\.md)$$'; find src test -name '*.[ch]'; } | \
	    xargs cp -pf --parents -t '$(abs_builddir)/$(distdir)'

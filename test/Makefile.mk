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
include test/unit/protocol/Makefile.mk
endif

## Builds the unit programs without running them.
unit-programs: $(BUILT_SOURCES)
	$(MAKE) $(AM_MAKEFLAGS) $(check_PROGRAMS)
.PHONY: unit-programs

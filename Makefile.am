## One makefile for the whole tree. Each folder's Makefile.mk adds to these lists.
bin_PROGRAMS =
noinst_PROGRAMS =
noinst_LIBRARIES =
check_PROGRAMS =
include_HEADERS =
dist_man_MANS =
BUILT_SOURCES =
CLEANFILES =
ALL_HOOKS =
INSTALL_HOOKS =
UNINSTALL_HOOKS =
EXTRA_DIST = autogen.sh CHANGELOG.md maint doc

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir)/src $(PMIX_CFLAGS:-I%=-isystem %) \
    $(HWLOC_CFLAGS) $(OPENSSL_CFLAGS) $(EXPAT_CFLAGS) $(JANSSON_CFLAGS) \
    $(BLOSC_CFLAGS) $(EVENT_CFLAGS) $(SQLITE_CFLAGS)
AM_CFLAGS = -std=c11 -Wall -Wextra -Wshadow -Wmissing-prototypes -Wformat=2 $(WERROR) $(LTO) \
    -pthread -fPIC -fvisibility=hidden -fno-plt
AM_LDFLAGS = -Wl,--as-needed

include src/util/Makefile.mk
include specfiles/Makefile.mk
include src/net/Makefile.mk
include src/coll/Makefile.mk
include src/profile/Makefile.mk
include src/grid/Makefile.mk
include src/launch/Makefile.mk
include src/tune/Makefile.mk
include src/netmod/job/Makefile.mk
include src/netmod/process/Makefile.mk
include src/netmod/connect/Makefile.mk
include src/netmod/device/Makefile.mk
include src/netmod/link/Makefile.mk
include src/netmod/forwarder/Makefile.mk
include src/netmod/protocol/Makefile.mk
include src/netmod/provider/Makefile.mk
if BUILD_LIBMPI
include src/netmod/ch4/Makefile.mk
include src/abi/Makefile.mk
endif
include packaging/Makefile.mk
include test/Makefile.mk

all-local: $(ALL_HOOKS)
install-exec-local: $(INSTALL_HOOKS)
uninstall-local: $(UNINSTALL_HOOKS)

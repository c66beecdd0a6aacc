noinst_LIBRARIES += libgrid.a
GRID_LIBS = libgrid.a $(PROFILE_LIBS)
libgrid_a_SOURCES = \
    src/grid/crm/builds.c \
    src/grid/crm/crm.c src/grid/crm/crm.h \
    src/grid/crm/failure.c \
    src/grid/crm/job.c \
    src/grid/crm/job_record.c src/grid/crm/job_record.h \
    src/grid/crm/join.c \
    src/grid/crm/state.h \
    src/grid/crm/store.c src/grid/crm/store.h \
    src/grid/gateway/gateway.c src/grid/gateway/gateway.h \
    src/grid/gateway/lease.h \
    src/grid/gateway/pending_relay.c \
    src/grid/meeting.c src/grid/meeting.h \
    src/grid/messages.c src/grid/messages.h \
    src/grid/splice.c src/grid/splice.h \
    src/grid/subjob/crm.c \
    src/grid/subjob/gateway.c \
    src/grid/subjob/news.c \
    src/grid/subjob/site_channel.c src/grid/subjob/site_channel.h \
    src/grid/subjob/sites.c \
    src/grid/subjob/state.h \
    src/grid/subjob/subjob.c src/grid/subjob/subjob.h \
    src/grid/uplink.c src/grid/uplink.h

bin_PROGRAMS += vmi_crm vmi_crm_query vmi_gateway
vmi_crm_SOURCES = src/grid/crm/vmi_crm.c
vmi_crm_LDADD = $(GRID_LIBS)
vmi_crm_query_SOURCES = src/grid/crm/vmi_crm_query.c
vmi_crm_query_LDADD = $(GRID_LIBS)
vmi_gateway_SOURCES = src/grid/gateway/vmi_gateway.c
vmi_gateway_LDADD = $(GRID_LIBS)
dist_man_MANS += man/vmi_crm.1 man/vmi_crm_query.1 man/vmi_gateway.1

if BUILD_LIBMPI
gridcheckdir = $(pkglibexecdir)
gridcheck_PROGRAMS = vmi-grid-check
vmi_grid_check_SOURCES = src/grid/subjob/route_check.c
vmi_grid_check_CPPFLAGS = $(AM_CPPFLAGS) $(MPI_CPPFLAGS)
vmi_grid_check_LDFLAGS = $(AM_LDFLAGS) -Wl,-rpath,'$$ORIGIN/../../lib':$(libdir)
vmi_grid_check_LDADD = $(LIBMPI) $(UTIL_LIBS)
$(vmi_grid_check_OBJECTS): mpich.stamp
endif

## The units name the programs by their full paths, which are final only at install time.
systemdunitdir = $(prefix)/lib/systemd/system
GRID_UNITS = vmi_crm.service vmi_gateway.service
EXTRA_DIST += $(GRID_UNITS:%=packaging/%)
INSTALL_HOOKS += install-grid-units
install-grid-units:
	$(MKDIR_P) '$(DESTDIR)$(systemdunitdir)'
	for name in $(GRID_UNITS); do \
	    $(FILL_IN) $(srcdir)/packaging/$$name >'$(DESTDIR)$(systemdunitdir)'/$$name || exit; done
UNINSTALL_HOOKS += uninstall-grid-units
uninstall-grid-units:
	for name in $(GRID_UNITS); do rm -f '$(DESTDIR)$(systemdunitdir)'/$$name; done

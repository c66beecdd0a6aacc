noinst_LIBRARIES += libgrid.a
GRID_LIBS = libgrid.a $(PROFILE_LIBS)
libgrid_a_SOURCES = \
    src/grid/crm.c src/grid/crm_job.c src/grid/crm_join.c src/grid/crm.h src/grid/crm_state.h \
    src/grid/crm_failure.c src/grid/crm_store.c src/grid/crm_store.h \
    src/grid/gateway.c src/grid/errand.c src/grid/gateway.h src/grid/lease.h \
    src/grid/job_record.c src/grid/job_record.h \
    src/grid/meeting.c src/grid/meeting.h \
    src/grid/messages.c src/grid/messages.h \
    src/grid/peer.c src/grid/peer.h \
    src/grid/splice.c src/grid/splice.h \
    src/grid/subjob.c src/grid/subjob_crm.c src/grid/subjob_gateway.c \
    src/grid/subjob_sites.c src/grid/subjob.h src/grid/subjob_state.h \
    src/grid/uplink.c src/grid/uplink.h

bin_PROGRAMS += vmi_crm vmi_crm_query vmi_gateway
vmi_crm_SOURCES = src/grid/vmi_crm.c
vmi_crm_LDADD = $(GRID_LIBS)
vmi_crm_query_SOURCES = src/grid/vmi_crm_query.c
vmi_crm_query_LDADD = $(GRID_LIBS)
vmi_gateway_SOURCES = src/grid/vmi_gateway.c
vmi_gateway_LDADD = $(GRID_LIBS)
dist_man_MANS += man/vmi_crm.1 man/vmi_crm_query.1 man/vmi_gateway.1

if BUILD_LIBMPI
gridcheckdir = $(pkglibexecdir)
gridcheck_PROGRAMS = vmi-grid-check
vmi_grid_check_SOURCES = src/grid/route_check.c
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

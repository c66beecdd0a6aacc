noinst_LIBRARIES += liblaunch.a
LAUNCH_LIBS = liblaunch.a $(CHANNEL_LIBS) $(HWLOC_LIBS)
LAUNCH_CPPFLAGS = $(AM_CPPFLAGS) -DVMI_BINDIR='"$(bindir)"' -DVMI_LIBDIR='"$(libdir)"' \
    -DVMI_LIBEXEC='"$(pkglibexecdir)"'
liblaunch_a_CPPFLAGS = $(LAUNCH_CPPFLAGS)
liblaunch_a_SOURCES = \
    src/launch/agent_protocol.c src/launch/agent_protocol.h \
    src/launch/app_file.c src/launch/app_file.h \
    src/launch/batch.c src/launch/batch.h \
    src/launch/binding.c src/launch/binding.h \
    src/launch/control.c src/launch/control.h \
    src/launch/digest.c src/launch/digest.h \
    src/launch/folders.c src/launch/folders.h \
    src/launch/hosts.c src/launch/hosts.h \
    src/launch/lines.c src/launch/lines.h \
    src/launch/number_list.c src/launch/number_list.h \
    src/launch/pattern.c src/launch/pattern.h \
    src/launch/policy.c src/launch/policy.h \
    src/launch/process.c src/launch/process.h \
    src/launch/rank_file.c src/launch/rank_file.h \
    src/launch/rank_sets.c src/launch/rank_sets.h \
    src/launch/status_lines.c src/launch/status_lines.h \
    src/launch/text_file.c src/launch/text_file.h \
    src/launch/topology.c src/launch/topology.h \
    src/launch/transfer/catalog.c \
    src/launch/transfer/copy.c \
    src/launch/transfer/place.c \
    src/launch/transfer/records.c \
    src/launch/transfer/state.h \
    src/launch/transfer/transfer.c src/launch/transfer/transfer.h

bin_PROGRAMS += mpirun vmi_agent vmieyes
## A debugger needs the types of the MPIR symbols, and finds their names even after stripping.
mpirun_CFLAGS = $(AM_CFLAGS) -g
mpirun_LDFLAGS = $(AM_LDFLAGS) -rdynamic
mpirun_LDADD = liblaunch.a $(GRID_LIBS) $(PROFILE_LIBS) $(LAUNCH_LIBS)
mpirun_SOURCES = \
    src/launch/mpirun/arguments.c src/launch/mpirun/arguments.h \
    src/launch/mpirun/complaints.c \
    src/launch/mpirun/console.c \
    src/launch/mpirun/copies.c \
    src/launch/mpirun/daemon_table.c \
    src/launch/mpirun/daemons.c \
    src/launch/mpirun/ending.c \
    src/launch/mpirun/failure.c \
    src/launch/mpirun/file_options.c \
    src/launch/mpirun/front/front.c \
    src/launch/mpirun/front/front.h \
    src/launch/mpirun/front/hang_report.c \
    src/launch/mpirun/front/keeper.c \
    src/launch/mpirun/front/login.c \
    src/launch/mpirun/front/private_crm.c \
    src/launch/mpirun/front/profile.c \
    src/launch/mpirun/front/site_table.c \
    src/launch/mpirun/front/sites.c \
    src/launch/mpirun/front/terminal.c \
    src/launch/mpirun/front/waiting.c \
    src/launch/mpirun/gdb.c \
    src/launch/mpirun/grid.c \
    src/launch/mpirun/grid_file.c \
    src/launch/mpirun/host_files.c \
    src/launch/mpirun/input.c \
    src/launch/mpirun/job_table.c \
    src/launch/mpirun/jobs.c \
    src/launch/mpirun/labels.c \
    src/launch/mpirun/launcher.h \
    src/launch/mpirun/main.c \
    src/launch/mpirun/mapping.c \
    src/launch/mpirun/mca.c \
    src/launch/mpirun/messages.c \
    src/launch/mpirun/mpir.c \
    src/launch/mpirun/names.c \
    src/launch/mpirun/option_table.c src/launch/mpirun/option_table.h \
    src/launch/mpirun/outcome.c \
    src/launch/mpirun/output.c \
    src/launch/mpirun/output_files.c \
    src/launch/mpirun/output_options.c \
    src/launch/mpirun/parent.c \
    src/launch/mpirun/parser.c src/launch/mpirun/parser.h \
    src/launch/mpirun/placement.c \
    src/launch/mpirun/placement_options.c \
    src/launch/mpirun/profiling.c \
    src/launch/mpirun/pulses.c \
    src/launch/mpirun/ranks.c \
    src/launch/mpirun/shell.c \
    src/launch/mpirun/spawn.c \
    src/launch/mpirun/start.c \
    src/launch/mpirun/start_options.c \
    src/launch/mpirun/trunks.c \
    src/launch/mpirun/variable_options.c \
    src/launch/mpirun/waits.c \
    src/launch/mpirun/watch.c

vmi_agent_LDADD = liblaunch.a $(GRID_LIBS) $(LAUNCH_LIBS)
vmi_agent_SOURCES = \
    src/launch/agent/agent.h \
    src/launch/agent/children.c \
    src/launch/agent/crm_port.c \
    src/launch/agent/handover.c \
    src/launch/agent/main.c

vmieyes_CPPFLAGS = $(LAUNCH_CPPFLAGS)
vmieyes_LDADD = $(FORWARDER_LIBS) $(LAUNCH_LIBS) $(PMIX_LIBS)
vmieyes_SOURCES = \
    src/launch/vmieyes/daemon.h \
    src/launch/vmieyes/environment.c \
    src/launch/vmieyes/job_table.c \
    src/launch/vmieyes/jobs.c \
    src/launch/vmieyes/main.c \
    src/launch/vmieyes/meters.c \
    src/launch/vmieyes/missing_symbol.c \
    src/launch/vmieyes/other_mpi.c \
    src/launch/vmieyes/processors.c \
    src/launch/vmieyes/ranks.c \
    src/launch/vmieyes/server.c \
    src/launch/vmieyes/server_guard.c \
    src/launch/vmieyes/server_port.c \
    src/launch/vmieyes/start.c \
    src/launch/vmieyes/streams.c \
    src/launch/vmieyes/trunks.c \
    src/launch/vmieyes/upcalls.c src/launch/vmieyes/upcalls.h

## The options of mpirun's page are those that it prints itself.
dist_man_MANS += man/vmi_agent.1 man/vmieyes.1
nodist_man1_MANS = man/mpirun.1
EXTRA_DIST += man/mpirun.1.in man/options.awk
CLEANFILES += man/mpirun.1
man/mpirun.1: man/mpirun.1.in man/options.awk mpirun$(EXEEXT)
	@$(MKDIR_P) man
	$(AM_V_GEN)./mpirun -help >$@.help && \
	    $(AWK) -f $(srcdir)/man/options.awk $@.help $(srcdir)/man/mpirun.1.in >$@.new && \
	    rm $@.help && mv $@.new $@

MPIEXEC_LINKS = '$(DESTDIR)$(bindir)/mpiexec' '$(DESTDIR)$(mandir)/man1/mpiexec.1'
INSTALL_HOOKS += install-mpiexec
UNINSTALL_HOOKS += uninstall-mpiexec
install-mpiexec:
	$(MKDIR_P) '$(DESTDIR)$(bindir)' '$(DESTDIR)$(mandir)/man1'
	rm -f $(MPIEXEC_LINKS)
	$(LN_S) mpirun.1 '$(DESTDIR)$(mandir)/man1/mpiexec.1'
	$(LN_S) mpirun '$(DESTDIR)$(bindir)/mpiexec'
uninstall-mpiexec:
	rm -f $(MPIEXEC_LINKS)
.PHONY: install-mpiexec uninstall-mpiexec

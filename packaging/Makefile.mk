## What users of an installed tree expect beside the programs.
completiondir = $(datadir)/bash-completion/completions
modulefiledir = $(datadir)/modulefiles
COMPLETED_TOOLS = mpiexec vmi_crm vmi_crm_query vmi_gateway vmiprofile vmicollect mincut vmitune
WRAPPER_PAGES = mpicxx mpiCC mpic++ mpifort mpif77 mpif90
dist_man_MANS += man/mpicc.1
exampledir = $(docdir)/examples
dist_example_DATA = examples/cg.c examples/cpi.c examples/jacobi.c examples/round_robin_allocator.c
EXTRA_DIST += packaging/completion.bash packaging/modulefile packaging/make-deb \
    packaging/wrapper packaging/make-tarball packaging/bundle-libraries packaging/make-conda \
    packaging/conda

## The folders are filled in at install time, when they are final.
FILL_IN = $(SED) -e 's|@[p]refix@|$(prefix)|' -e 's|@[b]indir@|$(bindir)|' \
    -e 's|@[l]ibdir@|$(libdir)|' -e 's|@[m]andir@|$(mandir)|' \
    -e 's|@specfiledir@|$(specfiledir)|' -e 's|@version@|$(VERSION)|'

INSTALL_HOOKS += install-packaging
install-packaging:
	$(MKDIR_P) '$(DESTDIR)$(completiondir)' '$(DESTDIR)$(modulefiledir)/mpich-vmi' \
	    '$(DESTDIR)$(mandir)/man1'
	$(FILL_IN) $(srcdir)/packaging/completion.bash >'$(DESTDIR)$(completiondir)/mpirun'
	for name in $(COMPLETED_TOOLS); do ln -sf mpirun '$(DESTDIR)$(completiondir)'/$$name; done
	$(FILL_IN) $(srcdir)/packaging/modulefile >'$(DESTDIR)$(modulefiledir)/mpich-vmi/$(VERSION)'
	for name in $(WRAPPER_PAGES); do ln -sf mpicc.1 '$(DESTDIR)$(mandir)/man1'/$$name.1; done

UNINSTALL_HOOKS += uninstall-packaging
uninstall-packaging:
	for name in mpirun $(COMPLETED_TOOLS); do rm -f '$(DESTDIR)$(completiondir)'/$$name; done
	rm -f '$(DESTDIR)$(modulefiledir)/mpich-vmi/$(VERSION)'
	for name in $(WRAPPER_PAGES); do rm -f '$(DESTDIR)$(mandir)/man1'/$$name.1; done

if BUILD_LIBMPI
WRAPPERS = mpicc mpicxx mpifort mpicc_abi mpicxx_abi
WRAPPER_ALIASES = mpicxx:mpiCC mpicxx:mpic++ mpifort:mpif77 mpifort:mpif90
FROM_BINDIR = realpath -ms --relative-to='$(bindir)'
INSTALL_HOOKS += install-wrappers
install-wrappers:
	$(MKDIR_P) '$(DESTDIR)$(bindir)'
	for name in $(WRAPPERS); do $(FILL_IN) -e "s|@name@|$$name|" \
	    -e 's|@cc@|$(CC)|' -e 's|@cxx@|$(CXX)|' -e 's|@fc@|$(FC)|' \
	    -e "s|@libdir_from_bindir@|$$($(FROM_BINDIR) '$(libdir)')|" \
	    -e "s|@includedir_from_bindir@|$$($(FROM_BINDIR) '$(includedir)')|" \
	    -e "s|@sysconfdir_from_bindir@|$$($(FROM_BINDIR) '$(sysconfdir)')|" \
	    $(srcdir)/packaging/wrapper >'$(DESTDIR)$(bindir)'/$$name && \
	    chmod 755 '$(DESTDIR)$(bindir)'/$$name || exit; done
	for pair in $(WRAPPER_ALIASES); do \
	    ln -sf $${pair%:*} '$(DESTDIR)$(bindir)'/$${pair#*:} || exit; done

UNINSTALL_HOOKS += uninstall-wrappers
uninstall-wrappers:
	for name in $(WRAPPERS) $(WRAPPER_ALIASES); do rm -f '$(DESTDIR)$(bindir)'/$${name#*:}; done
endif

deb:
	$(srcdir)/packaging/make-deb
.PHONY: deb

## The named specfiles are installed for users to copy, and compiled into libutil.a.
specfiledir = $(pkgdatadir)/specfiles
dist_specfile_DATA = specfiles/auto.xml specfiles/tcp.xml specfiles/mst.xml specfiles/myrinet.xml \
    specfiles/tcp-only.xml specfiles/verbs-only.xml specfiles/ucx-only.xml \
    specfiles/ofi.xml specfiles/ofi-only.xml
MST_ALIASES = specfiles/infiniband.xml specfiles/xsite-mst-tcp.xml
MYRINET_ALIASES = specfiles/ucx.xml specfiles/xsite-myrinet-tcp.xml
nodist_specfile_DATA = $(MST_ALIASES) $(MYRINET_ALIASES)
nodist_libutil_a_SOURCES = specfiles/named.c
CLEANFILES += $(nodist_specfile_DATA) specfiles/named.c

$(MST_ALIASES): specfiles/mst.xml
	$(AM_V_GEN)$(MKDIR_P) specfiles && cat $< >$@
$(MYRINET_ALIASES): specfiles/myrinet.xml
	$(AM_V_GEN)$(MKDIR_P) specfiles && cat $< >$@

specfiles/named.c: $(dist_specfile_DATA) $(nodist_specfile_DATA)
	$(AM_V_GEN){ echo '#include "util/config/specfile.h"'; \
	  echo 'const struct vmi_named_specfile vmi_named_specfiles[] = {'; \
	  for file in $^; do \
	    echo "{\"$$(basename "$$file" .xml)\","; \
	    $(SED) 's/[\\"?]/\\&/g; s/.*/"&\\n"/' "$$file"; \
	    echo '},'; \
	  done; \
	  echo '{NULL, NULL}};'; } >$@.new && mv $@.new $@

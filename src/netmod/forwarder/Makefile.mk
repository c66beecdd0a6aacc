noinst_LIBRARIES += libforwarder.a
FORWARDER_LIBS = libforwarder.a $(LINK_LIBS) $(BLOSC_LIBS)
libforwarder_a_SOURCES = \
    src/netmod/forwarder/compressor.c src/netmod/forwarder/compressor.h \
    src/netmod/forwarder/forwarder.c src/netmod/forwarder/forwarder.h \
    src/netmod/forwarder/gauge.c src/netmod/forwarder/gauge.h \
    src/netmod/forwarder/hops.c src/netmod/forwarder/hops.h \
    src/netmod/forwarder/ledger.c src/netmod/forwarder/ledger.h \
    src/netmod/forwarder/parse.c src/netmod/forwarder/parse.h \
    src/netmod/forwarder/queue.c src/netmod/forwarder/queue.h \
    src/netmod/forwarder/ranks.c src/netmod/forwarder/ranks.h \
    src/netmod/forwarder/rate.h \
    src/netmod/forwarder/routes.c src/netmod/forwarder/routes.h

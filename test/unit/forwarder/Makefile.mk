check_PROGRAMS += test/unit/forwarder/compressor_test test/unit/forwarder/forwarder_test \
    test/unit/forwarder/ledger_test test/unit/forwarder/queue_test test/unit/forwarder/routes_test
test_unit_forwarder_forwarder_test_SOURCES = test/unit/forwarder/forwarder_test.c $(LINK_RIG_FILES)
test_unit_forwarder_forwarder_test_LDADD = $(FORWARDER_LIBS) $(PROCESS_LIBS) $(CMOCKA_LIBS)
test_unit_forwarder_compressor_test_LDADD = $(FORWARDER_LIBS) $(CMOCKA_LIBS)
test_unit_forwarder_ledger_test_LDADD = $(FORWARDER_LIBS) $(CMOCKA_LIBS)
test_unit_forwarder_queue_test_LDADD = $(FORWARDER_LIBS) $(CMOCKA_LIBS)
test_unit_forwarder_routes_test_LDADD = $(FORWARDER_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/link/links_test test/unit/link/faults_test test/unit/link/guests_test \
    test/unit/link/zero_copy_test test/unit/link/bbr_test
LINK_RIG_FILES = test/unit/link/rig.c test/unit/link/rig.h
test_unit_link_links_test_SOURCES = test/unit/link/links_test.c $(LINK_RIG_FILES)
test_unit_link_links_test_LDADD = $(FORWARDER_LIBS) $(PROCESS_LIBS) $(CMOCKA_LIBS)
test_unit_link_faults_test_SOURCES = test/unit/link/faults_test.c $(LINK_RIG_FILES) \
    test/unit/link/saboteur.c test/unit/link/saboteur.h
test_unit_link_faults_test_LDADD = $(FORWARDER_LIBS) $(PROCESS_LIBS) $(CMOCKA_LIBS)
test_unit_link_guests_test_SOURCES = test/unit/link/guests_test.c $(LINK_RIG_FILES)
test_unit_link_guests_test_LDADD = $(FORWARDER_LIBS) $(PROCESS_LIBS) $(CMOCKA_LIBS)
test_unit_link_zero_copy_test_SOURCES = test/unit/link/zero_copy_test.c $(LINK_RIG_FILES)
test_unit_link_zero_copy_test_LDADD = $(FORWARDER_LIBS) $(PROCESS_LIBS) $(CMOCKA_LIBS)
test_unit_link_bbr_test_SOURCES = test/unit/link/bbr_test.c $(LINK_RIG_FILES)
test_unit_link_bbr_test_LDADD = $(FORWARDER_LIBS) $(PROCESS_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/protocol/match_table_test test/unit/protocol/table_test \
    test/unit/protocol/protocol_test test/unit/protocol/failure_test
ENGINE_TEST_LIBS = $(PROTOCOL_LIBS) $(PROCESS_LIBS) $(CMOCKA_LIBS)
test_unit_protocol_match_table_test_LDADD = $(ENGINE_TEST_LIBS)
test_unit_protocol_table_test_LDADD = $(ENGINE_TEST_LIBS)
test_unit_protocol_protocol_test_LDADD = $(ENGINE_TEST_LIBS)
test_unit_protocol_failure_test_SOURCES = test/unit/protocol/failure_test.c $(FAULT_FILES)
test_unit_protocol_failure_test_LDADD = $(ENGINE_TEST_LIBS)

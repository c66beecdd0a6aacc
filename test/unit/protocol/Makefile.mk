check_PROGRAMS += test/unit/protocol/match_table_test test/unit/protocol/protocol_test
test_unit_protocol_match_table_test_LDADD = $(PROTOCOL_LIBS) $(CMOCKA_LIBS)
test_unit_protocol_protocol_test_LDADD = $(PROTOCOL_LIBS) $(CMOCKA_LIBS)

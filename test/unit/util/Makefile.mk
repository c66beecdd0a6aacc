check_PROGRAMS += test/unit/util/wire_test
test_unit_util_wire_test_LDADD = $(UTIL_LIBS) $(CMOCKA_LIBS)

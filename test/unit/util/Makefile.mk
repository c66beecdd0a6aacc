check_PROGRAMS += test/unit/util/wire_test
test_unit_util_wire_test_LDADD = $(UTIL_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/util/options_test
test_unit_util_options_test_LDADD = $(UTIL_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/util/config_test
test_unit_util_config_test_LDADD = $(UTIL_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/util/strided_test
test_unit_util_strided_test_LDADD = $(UTIL_LIBS) $(CMOCKA_LIBS)

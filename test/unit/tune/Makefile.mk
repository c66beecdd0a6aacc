check_PROGRAMS += test/unit/tune/sweep_test
test_unit_tune_sweep_test_LDADD = $(TUNE_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/launch/hosts_test
test_unit_launch_hosts_test_LDADD = liblaunch.a $(UTIL_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/launch/lines_test
test_unit_launch_lines_test_LDADD = liblaunch.a $(UTIL_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/launch/rank_sets_test
test_unit_launch_rank_sets_test_LDADD = liblaunch.a $(UTIL_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/launch/transfer_test
test_unit_launch_transfer_test_LDADD = liblaunch.a $(NET_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/coll/plans_test test/unit/coll/shm_coll_test test/unit/coll/kernels_test \
    test/unit/coll/order_test test/unit/coll/trees_test
SIMULATOR_FILES = test/unit/coll/simulator.c test/unit/coll/simulator.h test/unit/coll/symbols.c
test_unit_coll_plans_test_SOURCES = test/unit/coll/plans_test.c $(SIMULATOR_FILES)
test_unit_coll_plans_test_LDADD = $(COLL_LIBS) $(CMOCKA_LIBS)
test_unit_coll_shm_coll_test_SOURCES = test/unit/coll/shm_coll_test.c $(SIMULATOR_FILES)
test_unit_coll_shm_coll_test_LDADD = $(COLL_LIBS) $(CMOCKA_LIBS)
test_unit_coll_trees_test_SOURCES = test/unit/coll/trees_test.c test/unit/coll/hosts.c \
    test/unit/coll/hosts.h $(SIMULATOR_FILES)
test_unit_coll_trees_test_LDADD = $(COLL_LIBS) $(CMOCKA_LIBS)
test_unit_coll_kernels_test_SOURCES = test/unit/coll/kernels_test.c $(SIMULATOR_FILES)
test_unit_coll_kernels_test_LDADD = $(COLL_LIBS) $(CMOCKA_LIBS)
test_unit_coll_order_test_SOURCES = test/unit/coll/order_test.c $(SIMULATOR_FILES)
test_unit_coll_order_test_LDADD = $(COLL_LIBS) $(CMOCKA_LIBS)


GRID_RIG = test/unit/grid/rig.c test/unit/grid/rig.h
check_PROGRAMS += test/unit/grid/subjob_test
test_unit_grid_subjob_test_SOURCES = test/unit/grid/subjob_test.c $(GRID_RIG)
test_unit_grid_subjob_test_LDADD = $(GRID_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/grid/scale_test
test_unit_grid_scale_test_SOURCES = test/unit/grid/scale_test.c $(GRID_RIG)
test_unit_grid_scale_test_LDADD = $(GRID_LIBS) $(CMOCKA_LIBS)

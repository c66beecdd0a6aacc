check_PROGRAMS += test/unit/device/cache_test
test_unit_device_cache_test_LDADD = $(REGISTRATION_LIBS) $(CMOCKA_LIBS)

FAULT_FILES = test/unit/device/faults.c test/unit/device/faults.h test/unit/device/pattern.h

if HAVE_UCX
check_PROGRAMS += test/unit/device/bond_test
test_unit_device_bond_test_SOURCES = test/unit/device/bond_test.c $(FAULT_FILES)
test_unit_device_bond_test_LDADD = liblink.a $(UCX_DEVICE_LIBS) $(UTIL_LIBS) $(CMOCKA_LIBS)
endif

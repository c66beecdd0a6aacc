check_PROGRAMS += test/unit/device/cache_test
test_unit_device_cache_test_LDADD = $(REGISTRATION_LIBS) $(CMOCKA_LIBS)

FAULT_FILES = test/unit/device/faults.c test/unit/device/faults.h test/unit/device/pattern.h

if HAVE_UCX
check_PROGRAMS += test/unit/device/bond_test
test_unit_device_bond_test_SOURCES = test/unit/device/bond_test.c $(FAULT_FILES)
test_unit_device_bond_test_LDADD = libdevice.a $(UCX_DEVICE_LIBS) $(PROCESS_LIBS) $(CMOCKA_LIBS)
endif

check_PROGRAMS += test/unit/device/conformance_test
test_unit_device_conformance_test_SOURCES = test/unit/device/conformance_test.c $(FAULT_FILES)
test_unit_device_conformance_test_LDADD = $(LINK_LIBS) $(PROCESS_LIBS) $(CMOCKA_LIBS)
## The modules are looked for beside the code that loads them.
EXTRA_test_unit_device_conformance_test_DEPENDENCIES = test/unit/device/mpich-vmi
CLEANFILES += test/unit/device/mpich-vmi
test/unit/device/mpich-vmi: | $(moduleexec_PROGRAMS)
	@$(MKDIR_P) $(@D) lib/mpich-vmi && ln -sfn ../../../lib/mpich-vmi $@

check_PROGRAMS += test/unit/device/faults.so
test_unit_device_faults_so_SOURCES = test/unit/device/faults_preload.c $(FAULT_FILES)
test_unit_device_faults_so_LDFLAGS = -shared

check_PROGRAMS += test/unit/device/cache_test
test_unit_device_cache_test_LDADD = $(REGISTRATION_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/device/fifo_test
test_unit_device_fifo_test_LDADD = $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/device/hosts_test test/unit/device/gpu_code.so
test_unit_device_hosts_test_LDADD = $(REGISTRATION_LIBS) $(CMOCKA_LIBS)
test_unit_device_gpu_code_so_SOURCES = test/unit/device/gpu_code.c
test_unit_device_gpu_code_so_LDFLAGS = -shared

END_FILES = test/unit/device/ends.c test/unit/device/ends.h test/unit/device/pattern.h

if HAVE_VERBS
ADAPTER_FILES = test/unit/device/adapters.c test/unit/device/adapters.h
check_PROGRAMS += test/unit/device/selection_test test/unit/device/verbs_on_adapters \
    test/unit/device/adapters.so
test_unit_device_selection_test_SOURCES = test/unit/device/selection_test.c
test_unit_device_selection_test_CPPFLAGS = $(libverbs_device_a_CPPFLAGS)
test_unit_device_selection_test_LDADD = $(VERBS_DEVICE_LIBS) $(CMOCKA_LIBS)
test_unit_device_verbs_on_adapters_SOURCES = test/unit/device/verbs_on_adapters.c $(END_FILES) \
    $(ADAPTER_FILES)
test_unit_device_verbs_on_adapters_CPPFLAGS = $(libverbs_device_a_CPPFLAGS)
test_unit_device_verbs_on_adapters_LDADD = $(VERBS_DEVICE_LIBS) $(PROCESS_LIBS) $(CMOCKA_LIBS)
test_unit_device_adapters_so_SOURCES = test/unit/device/adapters_preload.c $(ADAPTER_FILES)
test_unit_device_adapters_so_CPPFLAGS = $(libverbs_device_a_CPPFLAGS)
test_unit_device_adapters_so_LDFLAGS = -shared
test_unit_device_adapters_so_LDADD = $(VERBS_LIBS)
endif

FAULT_FILES = test/unit/device/faults.c test/unit/device/faults.h test/unit/device/pattern.h

if HAVE_UCX
check_PROGRAMS += test/unit/device/bond_test
test_unit_device_bond_test_SOURCES = test/unit/device/bond_test.c $(FAULT_FILES)
test_unit_device_bond_test_LDADD = libdevice.a $(UCX_DEVICE_LIBS) $(PROCESS_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/device/ucx_test
test_unit_device_ucx_test_SOURCES = test/unit/device/ucx_test.c $(END_FILES)
test_unit_device_ucx_test_CPPFLAGS = $(libucx_device_a_CPPFLAGS)
test_unit_device_ucx_test_CFLAGS = $(libucx_device_a_CFLAGS)
test_unit_device_ucx_test_LDADD = $(UCX_DEVICE_LIBS) $(PROCESS_LIBS) $(CMOCKA_LIBS)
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

if HAVE_OFI
check_PROGRAMS += test/unit/device/ofi_rules.so
test_unit_device_ofi_rules_so_SOURCES = test/unit/device/ofi_rules.c
test_unit_device_ofi_rules_so_CPPFLAGS = $(AM_CPPFLAGS) $(OFI_CFLAGS:-I%=-isystem %)
test_unit_device_ofi_rules_so_LDFLAGS = -shared
test_unit_device_ofi_rules_so_LDADD = $(OFI_LIBS)
endif

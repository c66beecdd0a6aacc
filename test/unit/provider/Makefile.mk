## These reach the provider through libfabric, as a program would.
if HAVE_OFI
check_PROGRAMS += test/unit/provider/messages_test test/unit/provider/memory_test \
    test/unit/provider/life_test test/unit/provider/random_test
check_LIBRARIES = libprovider_rig.a
libprovider_rig_a_SOURCES = test/unit/provider/rig.c test/unit/provider/rig.h
libprovider_rig_a_CPPFLAGS = $(AM_CPPFLAGS) $(OFI_CFLAGS:-I%=-isystem %) \
    -DPROVIDER_FOLDER='"$(abs_builddir)/lib/libfabric"'
EXTRA_libprovider_rig_a_DEPENDENCIES = lib/libfabric/libvmi-fi.so
PROVIDER_TEST_LIBS = libprovider_rig.a $(OFI_LIBS) $(CMOCKA_LIBS)
test_unit_provider_messages_test_CPPFLAGS = $(libprovider_rig_a_CPPFLAGS)
test_unit_provider_messages_test_LDADD = $(PROVIDER_TEST_LIBS)
test_unit_provider_memory_test_CPPFLAGS = $(libprovider_rig_a_CPPFLAGS)
test_unit_provider_memory_test_LDADD = $(PROVIDER_TEST_LIBS)
test_unit_provider_life_test_CPPFLAGS = $(libprovider_rig_a_CPPFLAGS)
test_unit_provider_life_test_LDADD = $(PROVIDER_TEST_LIBS)
test_unit_provider_random_test_CPPFLAGS = $(libprovider_rig_a_CPPFLAGS)
test_unit_provider_random_test_LDADD = $(PROVIDER_TEST_LIBS)
endif

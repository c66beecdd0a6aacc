check_PROGRAMS += test/unit/net/address_test
test_unit_net_address_test_LDADD = $(CHANNEL_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/net/secret_test
test_unit_net_secret_test_LDADD = $(CHANNEL_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/net/tls_test
test_unit_net_tls_test_LDADD = $(CHANNEL_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/net/channel_test
test_unit_net_channel_test_LDADD = $(CHANNEL_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/net/switchboard_test
test_unit_net_switchboard_test_LDADD = $(CHANNEL_LIBS) $(CMOCKA_LIBS)

check_PROGRAMS += test/unit/net/in_flight_test
test_unit_net_in_flight_test_LDADD = $(NET_LIBS) $(CMOCKA_LIBS)
check_PROGRAMS += test/unit/net/tunnel_test
test_unit_net_tunnel_test_LDADD = $(CHANNEL_LIBS) $(CMOCKA_LIBS)

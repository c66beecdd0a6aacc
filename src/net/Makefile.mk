## libnet needs no event loop, and is linked into ranks. libchannel is for the tools.
NET_LIBS = libnet.a $(UTIL_LIBS) $(OPENSSL_LIBS)
CHANNEL_LIBS = libchannel.a $(NET_LIBS) $(EVENT_LIBS)
noinst_LIBRARIES += libnet.a libchannel.a
libnet_a_SOURCES = \
    src/net/address.c src/net/address.h \
    src/net/bbr.c src/net/bbr.h \
    src/net/call.c src/net/call.h \
    src/net/in_flight.c src/net/in_flight.h \
    src/net/interfaces.c \
    src/net/key.c src/net/key.h \
    src/net/path_mtu.c src/net/path_mtu.h \
    src/net/race.c src/net/race.h \
    src/net/relay.c src/net/relay.h \
    src/net/relay_wire.c src/net/relay_wire.h \
    src/net/secret.c \
    src/net/session.c src/net/session.h \
    src/net/socket.c src/net/socket.h \
    src/net/tls.c src/net/tls.h
libchannel_a_SOURCES = \
    src/net/control/channel.c src/net/control/channel.h \
    src/net/control/connector.c src/net/control/connector.h \
    src/net/control/loop.c src/net/control/loop.h \
    src/net/control/numbered.c src/net/control/numbered.h \
    src/net/control/server.c src/net/control/server.h \
    src/net/control/service.c src/net/control/service.h \
    src/net/control/switchboard.c src/net/control/switchboard.h \
    src/net/control/tunnel.c src/net/control/tunnel.h

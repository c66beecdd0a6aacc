## libnet needs no event loop, and is linked into ranks. libchannel is for the tools.
NET_LIBS = libnet.a $(UTIL_LIBS) $(OPENSSL_LIBS)
CHANNEL_LIBS = libchannel.a $(NET_LIBS) $(EVENT_LIBS)
noinst_LIBRARIES += libnet.a libchannel.a
libnet_a_SOURCES = \
    src/net/address.c src/net/interfaces.c src/net/address.h \
    src/net/bbr.c src/net/bbr.h \
    src/net/call.c src/net/call.h \
    src/net/key.c src/net/secret.c src/net/key.h \
    src/net/path_mtu.c src/net/path_mtu.h \
    src/net/relay.c src/net/relay.h \
    src/net/relay_wire.c src/net/relay_wire.h \
    src/net/socket.c src/net/socket.h \
    src/net/tls.c src/net/tls.h
libchannel_a_SOURCES = \
    src/net/channel.c src/net/channel.h \
    src/net/connector.c src/net/connector.h \
    src/net/loop.c src/net/loop.h \
    src/net/server.c src/net/server.h \
    src/net/service.c src/net/service.h \
    src/net/switchboard.c src/net/switchboard.h

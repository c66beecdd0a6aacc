noinst_LIBRARIES += libconnect.a
CONNECT_LIBS = libconnect.a $(NET_LIBS)
libconnect_a_SOURCES = \
    src/netmod/base/context.h \
    src/netmod/base/guard.h \
    src/netmod/base/link_thread.c src/netmod/base/link_thread.h \
    src/netmod/base/peers.c src/netmod/base/peers.h \
    src/netmod/connect/contact.c src/netmod/connect/contact.h \
    src/netmod/connect/guests.c \
    src/netmod/connect/handshake.c \
    src/netmod/connect/listener.c \
    src/netmod/connect/manager.c src/netmod/connect/manager.h \
    src/netmod/connect/proof.c src/netmod/connect/proof.h \
    src/netmod/connect/search.c \
    src/netmod/connect/state.h

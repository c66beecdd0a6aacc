## libnet needs no event loop, and is linked into ranks. libchannel is for the tools.
NET_LIBS = libnet.a $(UTIL_LIBS) $(OPENSSL_LIBS)
CHANNEL_LIBS = libchannel.a $(NET_LIBS) $(EVENT_LIBS)

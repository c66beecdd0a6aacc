noinst_LIBRARIES += libprotocol.a
PROTOCOL_LIBS = libprotocol.a $(LINK_LIBS)
libprotocol_a_SOURCES = \
    src/netmod/protocol/active.c \
    src/netmod/protocol/blame.c \
    src/netmod/protocol/budget.c src/netmod/protocol/budget.h \
    src/netmod/protocol/closing.c \
    src/netmod/protocol/engine.c src/netmod/protocol/engine.h \
    src/netmod/protocol/envelope.h \
    src/netmod/protocol/fetch.c \
    src/netmod/protocol/flow.c \
    src/netmod/protocol/frames.h \
    src/netmod/protocol/match_table.c src/netmod/protocol/match_table.h \
    src/netmod/protocol/posted.c src/netmod/protocol/posted.h \
    src/netmod/protocol/progress.c \
    src/netmod/protocol/protocol.h \
    src/netmod/protocol/receive.c \
    src/netmod/protocol/rendezvous_receive.c \
    src/netmod/protocol/rendezvous_send.c \
    src/netmod/protocol/send.c \
    src/netmod/protocol/survey.c \
    src/netmod/protocol/table.c src/netmod/protocol/table.h \
    src/netmod/protocol/unexpected.c src/netmod/protocol/unexpected.h \
    src/netmod/protocol/vc.c \
    src/netmod/protocol/wait.c \
    src/netmod/protocol/wake.c

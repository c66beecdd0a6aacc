libglue_a_SOURCES += \
    src/netmod/ch4/io/access.c src/netmod/ch4/io/access.h \
    src/netmod/ch4/io/background.c src/netmod/ch4/io/background.h \
    src/netmod/ch4/io/call.c src/netmod/ch4/io/call.h \
    src/netmod/ch4/io/disk.c src/netmod/ch4/io/disk.h \
    src/netmod/ch4/io/driver.c src/netmod/ch4/io/driver.h \
    src/netmod/ch4/io/gather.c src/netmod/ch4/io/gather.h \
    src/netmod/ch4/io/names.c src/netmod/ch4/io/names.h \
    src/netmod/ch4/io/open.c \
    src/netmod/ch4/io/pieces.c src/netmod/ch4/io/pieces.h \
    src/netmod/ch4/io/pipeline.c src/netmod/ch4/io/pipeline.h \
    src/netmod/ch4/io/remote.c src/netmod/ch4/io/remote.h \
    src/netmod/ch4/io/request.c src/netmod/ch4/io/request.h \
    src/netmod/ch4/io/romio.h \
    src/netmod/ch4/io/server.c src/netmod/ch4/io/server.h \
    src/netmod/ch4/io/shared_file.c src/netmod/ch4/io/shared_file.h \
    src/netmod/ch4/io/shared_pointer.c \
    src/netmod/ch4/io/stripe.c src/netmod/ch4/io/stripe.h \
    src/netmod/ch4/io/team.c src/netmod/ch4/io/team.h \
    src/netmod/ch4/io/worker.c src/netmod/ch4/io/worker.h
## The functions of ROMIO's that VMI_WRAP replaces.
IO_LINK_FLAGS = -Wl,--wrap=ADIO_Open,--wrap=ADIO_ResolveFileType,--wrap=ADIO_Set_view \
    -Wl,--wrap=ADIO_Get_shared_fp,--wrap=ADIO_Set_shared_fp

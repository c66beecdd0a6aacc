libglue_a_SOURCES += src/netmod/ch4/io/shared_file.c
IO_LINK_FLAGS = -Wl,--wrap=ADIO_Open

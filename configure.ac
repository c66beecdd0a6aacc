AC_PREREQ([2.69])
AC_INIT([MPICH-VMI], [0.1.0], [], [mpich-vmi])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([vmi_build.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar no-dist-gzip dist-xz -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AC_PROG_FC
AC_PROG_LN_S
AC_PROG_SED
dnl The compiler's own archiver understands link-time optimisation.
AC_CHECK_TOOLS([AR], [gcc-ar ar])
AC_CHECK_TOOLS([RANLIB], [gcc-ranlib ranlib])
AC_SUBST([ARFLAGS], [cr])

AC_DEFUN([VMI_REQUIRE], [PKG_CHECK_MODULES([$1], [$2], [],
    [AC_MSG_ERROR([$2 was not found. On Debian, install $3, or run maint/install-packages.])])])
VMI_REQUIRE([PMIX], [pmix >= 4], [libpmix-dev])
VMI_REQUIRE([HWLOC], [hwloc >= 2], [libhwloc-dev])
VMI_REQUIRE([OPENSSL], [openssl >= 3], [libssl-dev])
VMI_REQUIRE([EXPAT], [expat], [libexpat1-dev])
VMI_REQUIRE([EVENT], [libevent_core >= 2.1 libevent_pthreads], [libevent-dev])
VMI_REQUIRE([SQLITE], [sqlite3], [libsqlite3-dev])
AC_CHECK_LIB([metis], [METIS_PartGraphKway], [AC_SUBST([METIS_LIBS], [-lmetis])],
    [AC_MSG_ERROR([METIS was not found. On Debian, install libmetis-dev.])])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

AC_ARG_WITH([mpich-source],
    [AS_HELP_STRING([--with-mpich-source=FILE],
        [MPICH's archive, mpich_4.0.2.orig.tar.xz; by default it comes from the cache or apt])],
    [MPICH_SOURCE=`"$srcdir/maint/fetch-mpich" "$withval"` || AC_MSG_ERROR([bad MPICH source])])
AC_SUBST([MPICH_SOURCE])
AC_ARG_ENABLE([libmpi],
    [AS_HELP_STRING([--disable-libmpi], [build only the tools and unit tests, without MPICH])],
    [], [enable_libmpi=yes])
AM_CONDITIONAL([BUILD_LIBMPI], [test "$enable_libmpi" = yes])
AS_IF([test "$enable_libmpi" = yes && test -z "$FC"],
    [AC_MSG_ERROR([a Fortran compiler is needed. On Debian, install gfortran.])])
AS_IF([test "$enable_libmpi" = yes && test -z "$MPICH_SOURCE" &&
       ! command -v apt-get >/dev/null],
    ["$srcdir/maint/fetch-mpich" >/dev/null || AC_MSG_ERROR([MPICH's source is missing])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])
AC_ARG_ENABLE([lto], [AS_HELP_STRING([--disable-lto], [no link-time optimisation])])
AS_IF([test "$enable_lto" != no], [AC_SUBST([LTO], [-flto=auto])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

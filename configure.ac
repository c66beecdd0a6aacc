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

dnl VMI_REQUIRE(NAME, LIBRARY, PKG-CONFIG MODULE, OLDEST VERSION, DEBIAN PACKAGE, [MORE MODULES])
AC_DEFUN([VMI_REQUIRE], [PKG_CHECK_MODULES([$1], [$3 >= $4 $6], [], [
    found=`$PKG_CONFIG --modversion $3 2>/dev/null`
    AS_IF([test -n "$found" && ! $PKG_CONFIG --atleast-version=$4 $3],
        [AC_MSG_ERROR([$2 $found is too old: $4 or later is needed.])],
        [AC_MSG_ERROR([$2 was not found. On Debian, install $5, or run maint/install-packages.])])])])
VMI_REQUIRE([PMIX], [PMIx], [pmix], [4.2], [libpmix-dev])
VMI_REQUIRE([HWLOC], [hwloc], [hwloc], [2.1], [libhwloc-dev])
VMI_REQUIRE([OPENSSL], [OpenSSL], [openssl], [3], [libssl-dev])
VMI_REQUIRE([EXPAT], [Expat], [expat], [2], [libexpat1-dev])
VMI_REQUIRE([JANSSON], [Jansson], [jansson], [2.11], [libjansson-dev])
VMI_REQUIRE([BLOSC], [Blosc], [blosc], [1.21], [libblosc-dev])
VMI_REQUIRE([EVENT], [libevent], [libevent_core], [2.1], [libevent-dev], [libevent_pthreads])
VMI_REQUIRE([SQLITE], [SQLite], [sqlite3], [3], [libsqlite3-dev])
dnl Before glibc 2.34, these have libraries of their own.
AC_SEARCH_LIBS([dladdr], [dl])
AC_SEARCH_LIBS([aio_write], [rt])
dnl In a conda environment, iconv.h is that of GNU libiconv.
AC_SEARCH_LIBS([libiconv_open], [iconv])
AC_CHECK_LIB([metis], [METIS_PartGraphKway], [AC_SUBST([METIS_LIBS], ["-lmetis -lm"])],
    [AC_MSG_ERROR([METIS was not found. On Debian, install libmetis-dev.])], [-lm])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([HAVE_CMOCKA], [test "$have_cmocka" = yes])

dnl VMI_OPTIONAL_DEVICE(NAME, name, PKG-CONFIG MODULE, DEBIAN PACKAGE)
AC_DEFUN([VMI_OPTIONAL_DEVICE], [
    AC_ARG_WITH([$2], [AS_HELP_STRING([--with-$2@<:@=PREFIX@:>@],
        [the $2 device; by default it is built if its library is found])], [], [with_$2=check])
    $2_summary="no (--without-$2)" have_$2=no saved_path=$PKG_CONFIG_PATH
    AS_CASE([$with_$2], [yes | no | check], [], [
        test -d "$with_$2/lib/pkgconfig" || AC_MSG_ERROR([there is no $with_$2/lib/pkgconfig])
        export PKG_CONFIG_PATH="$with_$2/lib/pkgconfig"])
    AS_IF([test "$with_$2" != no], [PKG_CHECK_MODULES([$1], [$3],
        [have_$2=yes $2_summary="yes, version `$PKG_CONFIG --modversion '$3'`"],
        [test "$with_$2" = check || AC_MSG_ERROR([$3 was not found. On Debian, install $4.])
         $2_summary="no (install $4 to have it)"])])
    AS_CASE([$with_$2], [yes | no | check], [], [$1_LIBS="$$1_LIBS -Wl,-rpath,$with_$2/lib"])
    PKG_CONFIG_PATH=$saved_path
    AM_CONDITIONAL([HAVE_$1], [test "$have_$2" = yes])
    AS_IF([test "$have_$2" = yes], [AC_DEFINE([VMI_HAVE_$1], [1], [The $2 device is built.])])])
VMI_OPTIONAL_DEVICE([VERBS], [verbs], [libibverbs >= 1.14], [libibverbs-dev])
VMI_OPTIONAL_DEVICE([UCX], [ucx], [ucx >= 1.13], [libucx-dev])
VMI_OPTIONAL_DEVICE([OFI], [ofi], [libfabric >= 1.11], [libfabric-dev])

AC_ARG_WITH([mpich-source],
    [AS_HELP_STRING([--with-mpich-source=FILE],
        [MPICH 4.2.1's archive; by default it is downloaded, and kept in the cache])],
    [MPICH_SOURCE=`"$srcdir/maint/fetch-mpich" "$withval"` || AC_MSG_ERROR([bad MPICH source])])
AC_SUBST([MPICH_SOURCE])
AC_ARG_ENABLE([libmpi],
    [AS_HELP_STRING([--disable-libmpi], [build only the tools and unit tests, without MPICH])],
    [], [enable_libmpi=yes])
AM_CONDITIONAL([BUILD_LIBMPI], [test "$enable_libmpi" = yes])
AS_IF([test "$enable_libmpi" = yes && test -z "$FC"],
    [AC_MSG_ERROR([a Fortran compiler is needed. On Debian, install gfortran.])])
AS_IF([test "$enable_libmpi" = yes && test -z "$MPICH_SOURCE"],
    ["$srcdir/maint/fetch-mpich" >/dev/null || AC_MSG_ERROR([MPICH's source is missing])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])
AC_ARG_ENABLE([lto], [AS_HELP_STRING([--disable-lto], [no link-time optimisation])])
AS_IF([test "$enable_lto" != no], [AC_SUBST([LTO], [-flto=auto])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_NOTICE([devices:
    shm    yes
    tcp    yes
    verbs  $verbs_summary
    ucx    $ucx_summary
    ofi    $ofi_summary])

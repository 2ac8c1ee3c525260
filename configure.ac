AC_PREREQ([2.69])
AC_INIT([ptd], [0.2.0])
AC_CONFIG_SRCDIR([lib/base/error.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-pax -Wall -Wno-portability])
AM_SILENT_RULES([yes])

# libtool's current:revision:age. It follows the ABI, not the release number.
AC_SUBST([LIBPTD_ABI], [1:0:1])
AC_SUBST([LIBPTD_TRIGGER_ABI], [0:0:0])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_PROG_SED
AC_PROG_MKDIR_P
AM_PROG_AR
LT_INIT([disable-static])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR

AC_DEFUN([PTD_MISSING], [AC_MSG_ERROR([$1 is missing; on Debian, "scripts/deps build" installs it])])
AC_DEFUN([PTD_PKG], [PKG_CHECK_MODULES([$1], [$2], [], [PTD_MISSING([$2])])])
# For libraries that ship no pkg-config file: PTD_LIB(VARIABLE, library, function, header)
AC_DEFUN([PTD_LIB], [
        AC_CHECK_HEADER([$4], [], [PTD_MISSING([$4])])
        AC_CHECK_LIB([$2], [$3], [AC_SUBST([$1_LIBS], [-l$2])], [PTD_MISSING([lib$2])])])

AC_CHECK_PROG([LOWDOWN], [lowdown], [lowdown])
AS_IF([test -z "$LOWDOWN"], [PTD_MISSING([lowdown])])

AC_CHECK_FUNC([posix_spawn_file_actions_addclosefrom_np], [], [AC_MSG_ERROR([ptd needs glibc 2.34 or later])])

PTD_PKG([BPF], [libbpf >= 1.0])
PTD_PKG([CAP], [libcap])
PTD_PKG([DEFLATE], [libdeflate])
PTD_PKG([DW], [libdw])
PTD_PKG([ELF], [libelf])
PTD_PKG([INIH], [inih])
PTD_PKG([LZMA], [liblzma])
PTD_PKG([SECCOMP], [libseccomp])
PTD_PKG([SMARTCOLS], [smartcols])
PTD_PKG([SYSTEMD], [libsystemd >= 248])
PTD_PKG([YAJL], [yajl])
PTD_PKG([ZLIB], [zlib])
PTD_PKG([ZSTD], [libzstd])
# Debian has libiberty's headers in a folder, and Red Hat has not.
AC_CHECK_HEADER([libiberty/demangle.h], [iberty_header=libiberty/demangle.h], [iberty_header=demangle.h])
PTD_LIB([IBERTY], [iberty], [rust_demangle_callback], [$iberty_header])
PTD_LIB([IPT], [ipt], [pt_insn_next], [intel-pt.h])
# Version 3 lacks this function.
PTD_LIB([ZYDIS], [Zydis], [ZydisDecoderDecodeFull], [Zydis/Zydis.h])
# It compiles the programs that run in the kernel, whatever compiles the rest.
AC_ARG_VAR([CLANG], [clang with the BPF target])
AC_CHECK_PROG([CLANG], [clang], [clang])
AS_IF([test -z "$CLANG"], [PTD_MISSING([clang])])
# Loaded on demand, so only their headers are needed here.
AC_CHECK_HEADER([archive.h], [], [PTD_MISSING([libarchive])])
AC_CHECK_HEADER([elfutils/debuginfod.h], [], [PTD_MISSING([libdebuginfod])])
# Only "make check" needs it.
PKG_CHECK_MODULES([CUNIT], [cunit], [], [CUNIT_LIBS=-lcunit])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AS_IF([test "$enable_sanitizers" = yes],
      [SANITIZER_FLAGS="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"])
# Some sources embed files through the assembler, which cannot find them at link time.
CFLAGS="$CFLAGS -fno-lto"
AC_SUBST([WERROR_CFLAGS])
AC_SUBST([SANITIZER_FLAGS])

AC_CONFIG_FILES([Makefile ptd.pc:lib/api/ptd.pc.in ptd-trigger.pc:lib/trigger/ptd-trigger.pc.in])
AC_OUTPUT

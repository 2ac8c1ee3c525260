ACLOCAL_AMFLAGS = -I m4
ARFLAGS = cr
AR_FLAGS = cr

AM_CPPFLAGS = -include config.h -I$(top_srcdir) -I$(top_srcdir)/include \
	-DPTD_SBINDIR='"$(sbindir)"' -DPTD_BINDIR='"$(bindir)"' \
	$(BPF_CFLAGS) $(CAP_CFLAGS) $(DEFLATE_CFLAGS) $(DW_CFLAGS) $(ELF_CFLAGS) $(INIH_CFLAGS) $(SMARTCOLS_CFLAGS) \
	$(SYSTEMD_CFLAGS) $(YAJL_CFLAGS) $(ZLIB_CFLAGS) $(LZMA_CFLAGS) $(SECCOMP_CFLAGS) $(CUNIT_CFLAGS)
WARNING_CFLAGS = -Wall -Wextra -Wformat=2 -Wmissing-prototypes -Wshadow -Wstrict-prototypes -Wvla \
	$(WERROR_CFLAGS)
# Loading two fields at once just after they were stored one by one stalls the CPU.
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden -fno-tree-slp-vectorize $(WARNING_CFLAGS) $(SANITIZER_FLAGS)
AM_LDFLAGS = -Wl,--as-needed -Wl,--build-id $(SANITIZER_FLAGS)

# Each folder's Makemodule.am adds to these.
bin_PROGRAMS =
sbin_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
noinst_LTLIBRARIES =
check_LTLIBRARIES =
pkginclude_HEADERS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = .clang-format .clang-tidy CHANGELOG.md LICENSE README.md debian docs scripts
# The CUnit programs that "make check" runs.
unit_tests =
PHONY_TARGETS =

include lib/Makemodule.am
include daemon/Makemodule.am
include ctl/Makemodule.am
include systemd/Makemodule.am
include etc/Makemodule.am
include man/Makemodule.am
include examples/Makemodule.am
include tests/Makemodule.am

.PHONY: $(PHONY_TARGETS)

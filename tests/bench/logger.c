/* A Valgrind tool that logs every instruction of a single-threaded program for ptd-truth. It does what
 * lackey's --trace-mem does, in binary, which is some fifty times faster. */
#define VGA_amd64 1
#define VGO_linux 1
#define VGP_amd64_linux 1
#define VGPV_amd64_linux_vanilla 1
/* This header of Valgrind includes others that are not installed. */
#define __VKI_XEN_H

#include <valgrind/pub_tool_basics.h>

#include <valgrind/pub_tool_aspacemgr.h>
#include <valgrind/pub_tool_libcassert.h>
#include <valgrind/pub_tool_libcbase.h>
#include <valgrind/pub_tool_libcfile.h>
#include <valgrind/pub_tool_machine.h>
#include <valgrind/pub_tool_options.h>
#include <valgrind/pub_tool_tooliface.h>

#include "tests/truth/tool/log.h"

#define BUFFER_WORDS (1 << 18)
#define MAX_MAPPINGS 256

static const HChar *log_path;
static Int log_fd;
static UInt buffer[BUFFER_WORDS], n_buffered, n_defined;
static Addr mappings[MAX_MAPPINGS];
static UInt n_mappings;

static void flush(void) {
        Int size = (Int) (n_buffered * sizeof(*buffer));

        tl_assert2(VG_(write)(log_fd, buffer, size) == size, "cannot write the log");
        n_buffered = 0;
}

static void log_step(UWord number) {
        if (n_buffered == BUFFER_WORDS)
                flush();
        buffer[n_buffered++] = number;
}

static void log_write(log_record record, const void *payload) {
        UInt words = LOG_WORDS(sizeof(record) + record.payload_size);

        if (n_buffered + words > BUFFER_WORDS)
                flush();
        VG_(memcpy)(buffer + n_buffered, &record, sizeof(record));
        VG_(memcpy)((char *) (buffer + n_buffered) + sizeof(record), payload, record.payload_size);
        n_buffered += words;
}

static void log_mapping_of(Addr address) {
        const NSegment *segment = VG_(am_find_nsegment)(address);
        const HChar *path = VG_(am_get_filename)(segment) ?: LOG_ANONYMOUS;
        log_record record = { LOG_MAP,
                              VG_(strlen)(path) + 1,
                              { segment->start, segment->end + 1, segment->offset } };

        for (UInt i = 0; i < n_mappings; i++)
                if (mappings[i] == segment->start)
                        return;
        tl_assert(n_mappings < MAX_MAPPINGS);
        mappings[n_mappings++] = segment->start;
        log_write(record, path);
}

static IRStmt *define_instruction(Addr address, UInt size) {
        log_mapping_of(address);
        log_write((log_record){ LOG_DEFINE, size, { address } }, (const void *) address);
        return IRStmt_Dirty(unsafeIRDirty_0_N(0, "log_step", VG_(fnptr_to_fnentry)(log_step),
                                              mkIRExprVec_1(mkIRExpr_HWord(n_defined++))));
}

static IRSB *instrument(VgCallbackClosure *closure, IRSB *in, const VexGuestLayout *layout,
                        const VexGuestExtents *extents, const VexArchInfo *host, IRType guest_word,
                        IRType host_word) {
        IRSB *out = deepCopyIRSBExceptStmts(in);

        for (Int i = 0; i < in->stmts_used; i++) {
                IRStmt *statement = in->stmts[i];

                addStmtToIRSB(out, statement);
                if (statement->tag == Ist_IMark)
                        addStmtToIRSB(out, define_instruction(statement->Ist.IMark.addr,
                                                              statement->Ist.IMark.len));
        }
        return out;
}

static Bool parse_option(const HChar *argument) {
        return VG_STR_CLO(argument, "--steps-file", log_path);
}

static void print_nothing(void) {
}

static void start(void) {
        /* Chasing branches makes Valgrind run instructions ahead that the program then skips. */
        VG_(clo_vex_control).guest_chase = False;

        tl_assert2(log_path, "--steps-file is missing");
        log_fd = VG_(fd_open)(log_path, VKI_O_CREAT | VKI_O_WRONLY | VKI_O_TRUNC, 0644);
        tl_assert2(log_fd >= 0, "cannot create the log");
        log_write((log_record){ .type = LOG_THREAD }, NULL);
}

static void finish(Int status) {
        flush();
}

static void describe(void) {
        VG_(details_name)("logger");
        VG_(details_description)("logs instructions for ptd-truth");
        VG_(details_copyright_author)("");
        VG_(details_bug_reports_to)("ptd");
        VG_(basic_tool_funcs)(start, instrument, finish);
        VG_(needs_command_line_options)(parse_option, print_nothing, print_nothing);
}

VG_DETERMINE_INTERFACE_VERSION(describe)

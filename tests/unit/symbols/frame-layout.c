/* Reads frames from the C library's code, and compares them with the unwind table that its compiler wrote.
 */
#include "lib/symbols/frame-layout.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <fcntl.h>
#include <gnu/libc-version.h>

#include "lib/symbols/disassemble.h"
#include "lib/symbols/module.h"
#include "tests/unit/unit.h"

#define WORD 8
#define FUNCTION_STRIDE 7

typedef struct score {
        size_t places, right, wrong;
} score;

static bool has_saved_bp_right(Dwarf_Frame *row, const ptd_frame_layout *layout) {
        Dwarf_Op room[3], *ops;
        size_t n_ops;

        if (layout->keeps_bp || layout->saved_bp == PTD_FRAME_UNKNOWN)
                return true;
        return dwarf_frame_register(row, PTD_REGISTER_BP, room, &ops, &n_ops) == 0 && n_ops == 2 &&
               (int64_t) ops[1].number + WORD == layout->saved_bp;
}

static void judge(const ptd_location *location, bool in_call, score *s) {
        ptd_module *module = location->module;
        Dwarf_Frame *row =
                ptd_cfi_find(&module->cfi, &module->binary, &module->debug, location->link_address);
        ptd_frame_layout layout;
        Dwarf_Op *frame;
        int32_t offset;
        size_t n_ops;

        if (!row || dwarf_frame_cfa(row, &frame, &n_ops) != 0 || n_ops != 1 || frame->atom != DW_OP_bregx ||
            (frame->number != PTD_REGISTER_SP && frame->number != PTD_REGISTER_BP))
                return;
        layout = ptd_frame_layout_find(location, in_call);
        offset = frame->number == PTD_REGISTER_SP ? layout.from_sp : layout.from_bp;
        s->places++;
        if (offset == PTD_FRAME_UNKNOWN)
                return;
        if (offset + WORD == (int64_t) frame->number2 && has_saved_bp_right(row, &layout))
                s->right++;
        else
                s->wrong++;
}

static void judge_function(ptd_symbols *symbols, const ptd_symbol_range *range, bool named, score *s) {
        const ptd_process *process = ptd_symbols_bundle(symbols)->processes;
        ptd_location location;
        ptd_decoded d;

        for (uint64_t at = range->start; at < range->end; at += d.instruction.length) {
                bool is_call;

                ptd_symbols_locate(symbols, process, at, 0, &location);
                if (!ptd_location_decode(&location, &d))
                        return;
                is_call = d.instruction.mnemonic == ZYDIS_MNEMONIC_CALL;
                ptd_symbols_locate(symbols, process, at + (is_call ? d.instruction.length - 1 : 0), 0,
                                   &location);
                location.label = named ? location.label : NULL;
                if (d.instruction.mnemonic != ZYDIS_MNEMONIC_NOP &&
                    d.instruction.mnemonic != ZYDIS_MNEMONIC_INT3)
                        judge(&location, is_call, s);
        }
}

/* The library's addresses are its file offsets. */
static score judge_c_library(bool named) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = ptd_bundle_new();
        PTD_AUTO(ptd_symbols_freep) ptd_symbols *symbols = NULL;
        ptd_location first;
        Dl_info library;
        score s = {};

        REQUIRE(bundle && dladdr(gnu_get_libc_version(), &library) &&
                PTD_APPEND(bundle->files, bundle->n_files) &&
                PTD_APPEND(bundle->processes, bundle->n_processes) &&
                PTD_APPEND(bundle->processes->mappings, bundle->processes->n_mappings));
        bundle->files->system_path = strdup(library.dli_fname);
        REQUIRE(ptd_blob_map(&bundle->files->content, AT_FDCWD, bundle->files->system_path) == 0);
        bundle->processes->mappings->end = bundle->files->content.size;
        ptd_process_sort_mappings(bundle->processes);
        REQUIRE(ptd_symbols_new(bundle, &symbols, NULL) == 0);

        ptd_symbols_locate(symbols, bundle->processes, 0, 0, &first);
        for (size_t i = 0; i < first.module->table.n_ranges; i += FUNCTION_STRIDE)
                if (!named || first.module->table.ranges[i].symbols->name)
                        judge_function(symbols, &first.module->table.ranges[i], named, &s);
        return s;
}

TEST(the_code_of_a_named_function_gives_the_frame_of_its_table) {
        score s = judge_c_library(true);

        CHECK(s.places > 5000 && s.right > s.places * 98 / 100 && s.wrong < s.places / 1000);
}

TEST(so_does_code_without_a_name) {
        score s = judge_c_library(false);

        CHECK(s.places > 10000 && s.right > s.places * 93 / 100 && s.wrong < s.places / 1000);
}

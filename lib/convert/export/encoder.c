#include "lib/convert/export/encoder.h"

#include <elf.h>
#include <intel-pt.h>

#define BUFFER_BYTES (64 * PTD_KIB)
/* More than one item can add. */
#define ITEM_BYTES (256 + PTD_PASSAGE_LIMIT_BYTES)
#define PSB_PERIOD_BYTES (16 * PTD_KIB)

struct ptd_encoder {
        ptd_export *export;
        const ptd_encoder_sink *sink;
        const ptd_bundle *bundle;
        const ptd_process *process;
        const ptd_mapping *mapping;
        struct pt_encoder *packets;
        uint8_t buffer[BUFFER_BYTES];
        size_t used, since_psb;
        bool synced;  /* the stream has its first PSB */
        bool enabled; /* and last is an instruction whose packets wait for what follows it */
        bool in_gap;
        bool narrow; /* the code is 32-bit */
        ptd_item last;
        uint64_t last_ip; /* that the next one may be compressed against; 0 for none */
        uint64_t tsc, clock_reading;
        unsigned branches; /* that wait for their packet, below a 1 */
};

static void encoder_free(ptd_encoder *encoder) {
        pt_free_encoder(encoder->packets);
        free(encoder);
}

PTD_DEFINE_CLEANUP(ptd_encoder, encoder_free)

static void advance_by(ptd_encoder *encoder, size_t size) {
        encoder->used += size;
        encoder->since_psb += size;
}

/* TNT, TIP and TSC packets are nearly all there are, and are written without libipt. */
static void flush_branches(ptd_encoder *encoder) {
        encoder->buffer[encoder->used] = encoder->branches << 1;
        advance_by(encoder, PTD_EXCHANGE(encoder->branches, 1) > 1);
}

static void put_branch(ptd_encoder *encoder, bool taken) {
        encoder->branches = encoder->branches << 1 | taken;
        if (encoder->branches >> PTD_SHORT_TNT_BITS)
                flush_branches(encoder);
}

/* It cannot fail: the packet is valid, and add_item() has left room. */
static void put(ptd_encoder *encoder, struct pt_packet packet) {
        flush_branches(encoder);
        pt_enc_sync_set(encoder->packets, encoder->used);
        advance_by(encoder, pt_enc_next(encoder->packets, &packet));
}

static inline void put_ip(ptd_encoder *encoder, unsigned opcode, uint64_t ip) {
        flush_branches(encoder);
        advance_by(encoder,
                   ptd_packet_write_ip(encoder->buffer + encoder->used, opcode, ip, encoder->last_ip));
        encoder->last_ip = ip;
}

static void put_tsc(ptd_encoder *encoder, uint64_t tsc) {
        uint64_t packet = tsc << 8 | PTD_OPCODE_TSC;

        flush_branches(encoder);
        memcpy(encoder->buffer + encoder->used, &packet, sizeof(packet));
        advance_by(encoder, sizeof(packet));
}

static void put_passage(ptd_encoder *encoder, const ptd_passage *passage) {
        flush_branches(encoder);
        memcpy(encoder->buffer + encoder->used, passage->packets, passage->size_bytes);
        advance_by(encoder, passage->size_bytes);
        encoder->last_ip = passage->last_ip ?: encoder->last_ip;
}

static void put_mode(ptd_encoder *encoder) {
        struct pt_packet_mode mode = { .leaf = pt_mol_exec };

        mode.bits.exec = pt_set_exec_mode(encoder->narrow ? ptem_32bit : ptem_64bit);
        put(encoder, (struct pt_packet){ .type = ppt_mode, .payload.mode = mode });
}

/* The item's time can be finer than its last clock reading, and is what its mapping was chosen by. */
static void put_time(ptd_encoder *encoder, const ptd_item *item) {
        const ptd_tsc_conversion *conversion = &encoder->bundle->conversion;
        uint64_t tsc =
                conversion->mult && item->time_ns ? ptd_ns_to_tsc(conversion, item->time_ns) : item->tsc;

        encoder->clock_reading = item->tsc;
        encoder->tsc = PTD_MAX(encoder->tsc, tsc);
        if (encoder->tsc == 0 && encoder->sink->needs_time)
                encoder->tsc = 1;
        if (encoder->tsc != 0)
                put_tsc(encoder, encoder->tsc);
}

static void put_sync_point(ptd_encoder *encoder, const ptd_item *item, uint64_t address) {
        put(encoder, (struct pt_packet){ .type = ppt_psb });
        put_time(encoder, item);
        encoder->last_ip = 0;
        if (encoder->enabled) {
                put_mode(encoder);
                put_ip(encoder, PTD_OPCODE_FUP, address);
        }
        put(encoder, (struct pt_packet){ .type = ppt_psbend });
        encoder->since_psb = 0;
        encoder->synced = true;
}

static bool is_conditional(const ptd_item *item) {
        return item->flow == PTD_FLOW_BRANCH_TAKEN || item->flow == PTD_FLOW_BRANCH_NOT_TAKEN;
}

static bool needs_target(const ptd_item *item) {
        return item->indirect || item->flow >= PTD_FLOW_RETURN;
}

/* Where the code alone says that execution goes on; 0 if that is not known. */
static uint64_t successor(const ptd_item *item) {
        bool falls_through = item->flow == PTD_FLOW_OTHER || item->flow == PTD_FLOW_BRANCH_NOT_TAKEN;

        return falls_through ? item->address + item->length : item->target;
}

/* A bare TIP.PGD stops the decoder after a far transfer. Anywhere else it takes a FUP with the next address,
 * which is 0 after a call through a null pointer. */
static void disable(ptd_encoder *encoder) {
        const ptd_item *last = &encoder->last;
        uint64_t next = successor(last);

        if (!encoder->enabled)
                return;
        if (is_conditional(last)) {
                put_branch(encoder, last->flow == PTD_FLOW_BRANCH_TAKEN && next != 0);
                put_ip(encoder, PTD_OPCODE_FUP, next ?: last->address + last->length);
        } else if (last->flow < PTD_FLOW_FAR_CALL || next != 0) {
                if (needs_target(last))
                        put_ip(encoder, PTD_OPCODE_TIP, next);
                put_ip(encoder, PTD_OPCODE_FUP, next);
        }
        put(encoder, (struct pt_packet){ .type = ppt_tip_pgd, .payload.ip.ipc = pt_ipc_suppressed });
        /* Otherwise these instructions might have run as late as the next ones, and from code mapped by
         * then. */
        put_time(encoder, last);
        encoder->enabled = false;
}

static void enable(ptd_encoder *encoder, const ptd_item *item) {
        if (!encoder->synced || encoder->since_psb >= PSB_PERIOD_BYTES)
                put_sync_point(encoder, item, item->address);
        else
                put_time(encoder, item);
        encoder->last_ip = 0;
        put_mode(encoder);
        put_ip(encoder, PTD_OPCODE_PGE, item->address);
        encoder->enabled = true;
        encoder->in_gap = false;
}

/* Leads from the last instruction to the one at an address, at about the time of an item. */
static inline void advance(ptd_encoder *encoder, const ptd_item *item, uint64_t address) {
        const ptd_item *last = &encoder->last;
        /* LLDB ends a block as soon as it has read the last packet and is at the next block's address. So
         * that packet holds one decision only, and not that of a branch to itself. */
        bool sync = encoder->since_psb >= PSB_PERIOD_BYTES && address != last->address && !last->passage;

        if (sync)
                flush_branches(encoder);

        if (is_conditional(last))
                put_branch(encoder, last->flow == PTD_FLOW_BRANCH_TAKEN);
        else if (needs_target(last))
                put_ip(encoder, PTD_OPCODE_TIP, address);
        else if (!last->passage)
                return;

        /* Only right after a packet does an address name one moment of the execution. */
        if (sync)
                put_sync_point(encoder, item, address);
        else if (item->tsc != encoder->clock_reading)
                put_time(encoder, item);
}

static int flush(ptd_encoder *encoder) {
        size_t size = PTD_EXCHANGE(encoder->used, 0);

        return size > 0 ? encoder->sink->write(encoder->buffer, size, encoder->tsc, encoder->sink->userdata)
                        : 0;
}

int ptd_encoder_cut(ptd_encoder *encoder) {
        disable(encoder);
        encoder->synced = false;
        return flush(encoder);
}

static int arrive(ptd_encoder *encoder, const ptd_item *item) {
        const ptd_mapping *mapping = ptd_process_find_mapping(encoder->process, item->address, item->time_ns)
                                             ?: ptd_process_find_mapping(encoder->process, item->address, 0);
        const ptd_blob *content = mapping ? &encoder->bundle->files[mapping->file].content : NULL;
        bool narrow = content && content->size > EI_CLASS && content->data[EI_CLASS] == ELFCLASS32;

        if (narrow != encoder->narrow)
                disable(encoder);
        encoder->narrow = narrow;
        encoder->mapping = mapping;
        return encoder->sink->arrive(encoder, item, mapping, encoder->sink->userdata);
}

static bool holds(const ptd_mapping *mapping, uint64_t address) {
        return mapping && address >= mapping->start && address < mapping->end;
}

static int add_instruction(ptd_encoder *encoder, const ptd_item *item) {
        if (item->address != successor(&encoder->last))
                disable(encoder);
        if (!encoder->enabled || !holds(encoder->mapping, item->address) || item->cpu != encoder->last.cpu) {
                int r = arrive(encoder, item);

                if (r < 0)
                        return r;
        }
        if (encoder->enabled)
                advance(encoder, item, item->address);
        else
                enable(encoder, item);
        if (item->passage)
                put_passage(encoder, item->passage);
        encoder->last = *item;
        return 0;
}

/* Stands in for the instructions that the scan left out before an item. */
static int add_skipped_instructions(ptd_encoder *encoder, const ptd_item *item) {
        uint64_t address = successor(&encoder->last);
        int r = 0;

        if (holds(encoder->mapping, address))
                advance(encoder, item, address);
        else {
                ptd_item first = *item;

                first.address = address;
                first.passage = NULL;
                r = add_instruction(encoder, &first);
        }
        encoder->last.flow = PTD_FLOW_JUMP;
        encoder->last.indirect = false;
        encoder->last.passage = NULL;
        encoder->last.target = item->address;
        return r;
}

static void add_gap(ptd_encoder *encoder, const ptd_item *item) {
        disable(encoder);
        if (encoder->in_gap)
                return;
        if (!encoder->synced)
                put_sync_point(encoder, item, item->address);
        put(encoder, (struct pt_packet){ .type = ppt_ovf });
        encoder->in_gap = true;
        encoder->export->gaps++;
}

static int add_item(ptd_encoder *encoder, const ptd_item *item) {
        int r = encoder->used + ITEM_BYTES > BUFFER_BYTES ? flush(encoder) : 0;

        if (r == 0 && item->instructions > 1)
                r = add_skipped_instructions(encoder, item);
        if (r < 0)
                return r;
        if (item->kind == PTD_ITEM_INSTRUCTION)
                return add_instruction(encoder, item);
        if (ptd_item_is_gap(item))
                add_gap(encoder, item);
        else if (item->event == PTD_EVENT_DISABLED_HARDWARE || item->event == PTD_EVENT_DISABLED_SOFTWARE)
                disable(encoder);
        return 0;
}

static int add_items(const ptd_item *items, size_t count, void *userdata) {
        int r = 0;

        for (size_t i = 0; r >= 0 && i < count; i++)
                r = add_item(userdata, items + i);
        return r;
}

int ptd_encode_thread(ptd_export *export, ptd_thread *thread, const ptd_encoder_sink *sink, ptd_error *err) {
        /* A window may begin and end at any instruction. */
        bool has_window = export->window.since_ns != 0 || export->window.until_ns != 0;
        const ptd_scan_options options = { .level = has_window ? PTD_SCAN_ALL : PTD_SCAN_BRANCHES,
                                           .run_ends = true,
                                           .transcribing =
                                                   has_window ? PTD_TRANSCRIBE_NOTHING : sink->transcribing,
                                           .since_ns = export->window.since_ns,
                                           .until_ns = export->window.until_ns };
        PTD_AUTO(encoder_freep) ptd_encoder *encoder = calloc(1, sizeof(*encoder));
        struct pt_config config;
        int r;

        if (!encoder)
                return ptd_error_oom(err);
        encoder->export = export;
        encoder->sink = sink;
        encoder->branches = 1;
        encoder->bundle = ptd_export_bundle(export);
        encoder->process = ptd_thread_process(thread);

        pt_config_init(&config);
        config.begin = encoder->buffer;
        config.end = encoder->buffer + BUFFER_BYTES;
        encoder->packets = pt_alloc_encoder(&config);
        if (!encoder->packets)
                return ptd_error_oom(err);

        r = ptd_thread_scan(thread, &options, add_items, encoder, err);
        return r < 0 ? r : ptd_encoder_cut(encoder);
}

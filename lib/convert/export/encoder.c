#include "lib/convert/export/encoder.h"

#include <elf.h>
#include <intel-pt.h>

#define BUFFER_BYTES (64 * PTD_KIB)
/* More than one item can add. */
#define ITEM_BYTES 256
#define PSB_PERIOD_BYTES (16 * PTD_KIB)
#define SHORT_TNT_BITS 6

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
        struct pt_packet_tnt branches;
};

static void encoder_free(ptd_encoder *encoder) {
        pt_free_encoder(encoder->packets);
        free(encoder);
}

PTD_DEFINE_CLEANUP(ptd_encoder, encoder_free)

/* It cannot fail: the packet is valid, and add_item() has left room. */
static void put_packet(ptd_encoder *encoder, struct pt_packet packet) {
        int size = pt_enc_next(encoder->packets, &packet);

        encoder->used += size;
        encoder->since_psb += size;
}

static void flush_branches(ptd_encoder *encoder) {
        if (encoder->branches.bit_size > 0)
                put_packet(encoder,
                           (struct pt_packet){ .type = ppt_tnt_8, .payload.tnt = encoder->branches });
        encoder->branches = (struct pt_packet_tnt){ 0 };
}

static void put(ptd_encoder *encoder, struct pt_packet packet) {
        flush_branches(encoder);
        put_packet(encoder, packet);
}

static void put_branch(ptd_encoder *encoder, bool taken) {
        encoder->branches.payload = encoder->branches.payload << 1 | taken;
        if (++encoder->branches.bit_size == SHORT_TNT_BITS)
                flush_branches(encoder);
}

static void put_ip(ptd_encoder *encoder, enum pt_packet_type type, uint64_t ip) {
        struct pt_packet_ip payload = { .ipc = pt_ipc_full, .ip = ip };
        uint64_t changed = encoder->last_ip ? ip ^ encoder->last_ip : UINT64_MAX;

        if (changed >> 16 == 0)
                payload.ipc = pt_ipc_update_16;
        else if (changed >> 32 == 0)
                payload.ipc = pt_ipc_update_32;
        else if (ip >> 47 == 0)
                payload.ipc = pt_ipc_sext_48;
        put(encoder, (struct pt_packet){ .type = type, .payload.ip = payload });
        encoder->last_ip = ip;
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
                put(encoder, (struct pt_packet){ .type = ppt_tsc,
                                                 .payload.tsc.tsc = encoder->tsc & PTD_TSC_PACKET_MASK });
}

static void put_sync_point(ptd_encoder *encoder, const ptd_item *item) {
        put(encoder, (struct pt_packet){ .type = ppt_psb });
        put_time(encoder, item);
        encoder->last_ip = 0;
        if (encoder->enabled) {
                put_mode(encoder);
                put_ip(encoder, ppt_fup, item->address);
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
                put_ip(encoder, ppt_fup, next ?: last->address + last->length);
        } else if (last->flow < PTD_FLOW_FAR_CALL || next != 0) {
                if (needs_target(last))
                        put_ip(encoder, ppt_tip, next);
                put_ip(encoder, ppt_fup, next);
        }
        put(encoder, (struct pt_packet){ .type = ppt_tip_pgd, .payload.ip.ipc = pt_ipc_suppressed });
        /* Otherwise these instructions might have run as late as the next ones, and from code mapped by
         * then. */
        put_time(encoder, last);
        encoder->enabled = false;
}

static void enable(ptd_encoder *encoder, const ptd_item *item) {
        if (!encoder->synced || encoder->since_psb >= PSB_PERIOD_BYTES)
                put_sync_point(encoder, item);
        else
                put_time(encoder, item);
        encoder->last_ip = 0;
        put_mode(encoder);
        put_ip(encoder, ppt_tip_pge, item->address);
        encoder->enabled = true;
        encoder->in_gap = false;
}

/* Leads from the last instruction to this one. */
static void advance(ptd_encoder *encoder, const ptd_item *item) {
        const ptd_item *last = &encoder->last;
        /* LLDB ends a block as soon as it has read the last packet and is at the next block's address. So
         * that packet holds one decision only, and not that of a branch to itself. */
        bool sync = encoder->since_psb >= PSB_PERIOD_BYTES && item->address != last->address;

        if (sync)
                flush_branches(encoder);

        if (is_conditional(last))
                put_branch(encoder, last->flow == PTD_FLOW_BRANCH_TAKEN);
        else if (needs_target(last))
                put_ip(encoder, ppt_tip, item->address);
        else
                return;

        /* Only right after a packet does an address name one moment of the execution. */
        if (sync)
                put_sync_point(encoder, item);
        else if (item->tsc != encoder->clock_reading)
                put_time(encoder, item);
}

static int flush(ptd_encoder *encoder) {
        size_t size = PTD_EXCHANGE(encoder->used, 0);

        pt_enc_sync_set(encoder->packets, 0);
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

static int add_instruction(ptd_encoder *encoder, const ptd_item *item) {
        const ptd_mapping *mapping = encoder->mapping;

        if (item->address != successor(&encoder->last))
                disable(encoder);
        if (!encoder->enabled || !mapping || item->address < mapping->start ||
            item->address >= mapping->end || item->cpu != encoder->last.cpu) {
                int r = arrive(encoder, item);

                if (r < 0)
                        return r;
        }
        if (encoder->enabled)
                advance(encoder, item);
        else
                enable(encoder, item);
        encoder->last = *item;
        return 0;
}

static void add_gap(ptd_encoder *encoder, const ptd_item *item) {
        disable(encoder);
        if (encoder->in_gap)
                return;
        if (!encoder->synced)
                put_sync_point(encoder, item);
        put(encoder, (struct pt_packet){ .type = ppt_ovf });
        encoder->in_gap = true;
        encoder->export->gaps++;
}

static int add_item(ptd_encoder *encoder, const ptd_item *item) {
        int r = encoder->used + ITEM_BYTES > BUFFER_BYTES ? flush(encoder) : 0;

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
        const ptd_scan_options options = { .level = PTD_SCAN_ALL,
                                           .since_ns = export->window.since_ns,
                                           .until_ns = export->window.until_ns };
        PTD_AUTO(encoder_freep) ptd_encoder *encoder = calloc(1, sizeof(*encoder));
        struct pt_config config;
        int r;

        if (!encoder)
                return ptd_error_oom(err);
        encoder->export = export;
        encoder->sink = sink;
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

#include "tests/truth/tool/unit.h"

#include "lib/format/tsc.h"
#include "tests/truth/tool/settings.h"

#define MAX_PACKET_SIZE 16
#define SHORT_TNT_BITS 6
#define LONG_TNT_BITS 47

static void encode(pt_unit *u, const struct pt_packet *packet) {
        static uint8_t buffer[MAX_PACKET_SIZE];
        static struct pt_encoder *encoder;

        if (!encoder) {
                struct pt_config config = { .size = sizeof(config),
                                            .begin = buffer,
                                            .end = buffer + sizeof(buffer) };
                encoder = MUST(pt_alloc_encoder(&config));
        }
        pt_enc_sync_set(encoder, 0);
        int size = pt_enc_next(encoder, packet);
        if (size < 0)
                errx(EXIT_FAILURE, "cannot encode packet %d: %s", packet->type, pt_errstr(pt_errcode(size)));

        if (u->size + size > u->capacity) {
                u->capacity = 2 * u->capacity + 256;
                u->data = MUST(realloc(u->data, u->capacity));
        }
        memcpy(u->data + u->size, buffer, size);
        u->size += size;
}

#define PACKET(u, ...) write_packet((u), &(struct pt_packet){ .type = __VA_ARGS__ })

static bool one_in(pt_unit *u, uint64_t count) {
        return count > 0 && random_below(&u->seed, count) == 0;
}

static void write_packet(pt_unit *u, const struct pt_packet *packet) {
        if (settings.pad && one_in(u, 8))
                for (uint64_t n = 1 + random_below(&u->seed, 7); n > 0; n--)
                        encode(u, &(struct pt_packet){ .type = ppt_pad });
        encode(u, packet);
}

static uint64_t core_cycles(uint64_t tsc) {
        return tsc * CORE_RATIO / NOMINAL_RATIO;
}

static void write_cyc(pt_unit *u) {
        if (!settings.cyc)
                return;

        uint64_t cycles = core_cycles(u->tsc & PTD_TSC_PACKET_MASK);

        if (cycles > u->cyc_cycles)
                PACKET(u, ppt_cyc, .payload.cyc.value = cycles - u->cyc_cycles);
        u->cyc_cycles = cycles;
}

static void write_ip(pt_unit *u, enum pt_packet_type type, uint64_t ip) {
        uint64_t changed = ip ^ u->last_ip;
        enum pt_ip_compression compression = pt_ipc_sext_48;

        if (changed >> 16 == 0)
                compression = pt_ipc_update_16;
        else if (changed >> 32 == 0)
                compression = pt_ipc_update_32;
        else if (changed >> 48 == 0 && settings.long_tnt)
                compression = pt_ipc_update_48;
        PACKET(u, type, .payload.ip = { compression, ip });
        u->last_ip = ip;
}

static void flush(pt_unit *u) {
        if (u->n_tnt == 0)
                return;
        write_cyc(u);
        PACKET(u, u->n_tnt > SHORT_TNT_BITS ? ppt_tnt_64 : ppt_tnt_8, .payload.tnt = { u->n_tnt, u->tnt });
        for (unsigned i = 0; i < u->n_deferred; i++)
                write_ip(u, ppt_tip, u->deferred[i]);
        u->tnt = u->n_tnt = u->n_deferred = 0;
        u->proven = u->buffered;
}

static void write_flow(pt_unit *u, enum pt_packet_type type, uint64_t ip) {
        flush(u);
        write_cyc(u);
        write_ip(u, type, ip);
        u->proven = u->position;
}

static uint64_t mtc_interval(void) {
        return (uint64_t) TSC_PER_CRYSTAL_TICK << settings.mtc_period;
}

static void set_clock(pt_unit *u, uint64_t tsc) {
        u->tsc = tsc;
        u->last_mtc_tsc = 0;
        u->cyc_cycles = core_cycles(tsc & PTD_TSC_PACKET_MASK);
        u->next_mtc_tsc = settings.no_mtc ? UINT64_MAX : (tsc / mtc_interval() + 1) * mtc_interval();
}

void unit_write_mtcs(pt_unit *u, uint64_t tsc) {
        for (; u->on && u->next_mtc_tsc <= tsc; u->next_mtc_tsc += mtc_interval()) {
                u->tsc = u->next_mtc_tsc;
                u->last_mtc_tsc = one_in(u, settings.drop_mtc) ? 0 : u->tsc;
                if (u->last_mtc_tsc == 0)
                        continue;
                if (!settings.deferred_tip)
                        flush(u);
                write_cyc(u);
                PACKET(u, ppt_mtc, .payload.mtc.ctc = u->tsc / mtc_interval());
        }
}

/* The TSC may have been read before the last MTC was written. */
static uint64_t read_tsc(pt_unit *u) {
        uint64_t tsc = u->tsc;

        if (settings.tsc_slip && u->last_mtc_tsc != 0)
                tsc = PTD_MAX(u->last_tsc + settings.tsc_slip, u->last_mtc_tsc) -
                      random_below(&u->seed, settings.tsc_slip);
        u->last_mtc_tsc = 0;
        return u->last_tsc = PTD_MIN(tsc, u->tsc);
}

static void write_clock(pt_unit *u) {
        uint64_t tsc = read_tsc(u);

        write_cyc(u);
        if (!settings.no_tsc)
                PACKET(u, ppt_tsc, .payload.tsc.tsc = (tsc + settings.tsc_offset) & PTD_TSC_PACKET_MASK);
        if (!settings.no_mtc)
                PACKET(u, ppt_tma,
                       .payload.tma = { tsc / TSC_PER_CRYSTAL_TICK, tsc % TSC_PER_CRYSTAL_TICK });
        PACKET(u, ppt_cbr, .payload.cbr.ratio = CORE_RATIO);
}

static void write_mode(pt_unit *u) {
        PACKET(u, ppt_mode, .payload.mode = { .leaf = pt_mol_exec, .bits.exec.csl = 1 });
        u->mode_due = false;
}

void unit_psb(pt_unit *u, uint64_t ip) {
        flush(u);
        u->psb_offset = u->size;
        u->next_psb_offset = u->size + (UINT64_C(2048) << settings.psb_period);
        u->last_ip = u->depth = 0;
        u->proven = u->position;
        u->mode_due = true;

        encode(u, &(struct pt_packet){ .type = ppt_psb });
        if (u->in_user) {
                PACKET(u, ppt_mode, .payload.mode.leaf = pt_mol_tsx);
                write_mode(u);
                write_ip(u, ppt_fup, ip);
        }
        write_clock(u);
        PACKET(u, ppt_psbend);
}

/* The driver forces a PSB only at the first start. */
void unit_start(pt_unit *u, uint64_t tsc) {
        u->on = u->mode_due = true;
        set_clock(u, tsc);
        if (unit_psb_due(u))
                unit_psb(u, 0);
        else
                write_clock(u);
}

void unit_stop(pt_unit *u) {
        u->on = false;
        u->next_mtc_tsc = UINT64_MAX;
}

void unit_enter_user(pt_unit *u, uint64_t ip) {
        if (!u->on)
                return;
        if (u->mode_due)
                write_mode(u);
        write_flow(u, ppt_tip_pge, ip);
        u->in_user = true;
}

void unit_syscall(pt_unit *u) {
        if (!u->in_user)
                return;
        flush(u);
        write_cyc(u);
        PACKET(u, ppt_tip_pgd, .payload.ip.ipc = pt_ipc_suppressed);
        u->in_user = false;
}

void unit_interrupt(pt_unit *u, uint64_t ip) {
        if (u->in_user)
                write_flow(u, ppt_fup, ip);
        unit_syscall(u);
}

void unit_branch(pt_unit *u, bool taken) {
        if (!u->in_user)
                return;
        u->tnt = u->tnt << 1 | taken;
        u->buffered = u->position;
        if (++u->n_tnt == (settings.long_tnt ? LONG_TNT_BITS : SHORT_TNT_BITS) ||
            one_in(u, settings.early_tnt))
                flush(u);
}

void unit_indirect(pt_unit *u, uint64_t target) {
        if (!u->in_user)
                return;
        if (settings.deferred_tip && u->n_tnt > 0 && u->n_deferred < MAX_DEFERRED_TIPS) {
                u->deferred[u->n_deferred++] = target;
                u->buffered = u->position;
        } else
                write_flow(u, ppt_tip, target);
}

void unit_call(pt_unit *u, uint64_t return_address) {
        if (!u->in_user)
                return;
        u->returns[++u->top % RETURN_STACK_SIZE] = return_address;
        u->depth = PTD_MIN(u->depth + 1, RETURN_STACK_SIZE);
}

/* After a return that misses its call, the manual and perf drop that call, while libipt keeps it. Both are
 * right if no older call is used for compression afterwards, so that is an option. */
void unit_return(pt_unit *u, uint64_t target) {
        if (!u->in_user)
                return;
        if (u->depth > 0 && !settings.no_return_compression) {
                u->depth--;
                if (u->returns[u->top-- % RETURN_STACK_SIZE] == target) {
                        unit_branch(u, true);
                        return;
                }
                if (!settings.pop_returns)
                        u->depth = 0;
        }
        /* Never deferred, or the next TNT bit would read as this return. */
        write_flow(u, ppt_tip, target);
}

void unit_begin_overflow(pt_unit *u) {
        u->tnt = u->n_tnt = u->n_deferred = 0;
        u->in_user = false;
        unit_stop(u);
}

void unit_end_overflow(pt_unit *u, uint64_t tsc, bool in_user, uint64_t ip) {
        u->on = true;
        u->last_ip = u->depth = 0;
        set_clock(u, tsc);
        PACKET(u, ppt_ovf);
        if (in_user)
                write_flow(u, ppt_fup, ip);
        u->in_user = in_user;
}

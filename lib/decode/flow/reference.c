/* libipt can start only at a PSB. To start it anywhere, it is given a copy of the segment in which a header
 * is written over the packets that it has no more use for. */
#include "lib/decode/flow/reference.h"

#include "lib/format/packet.h"

#define ADDRESS_PACKET_SIZE 9
#define LONG_TNT_SIZE 8
#define HEADER_SIZE(n_calls) \
        (PTD_PSB_SIZE + 4 + LONG_TNT_SIZE + ((size_t) (n_calls) + 1) * ADDRESS_PACKET_SIZE)
/* Before the packets, in the copy. */
#define ROOM_BYTES HEADER_SIZE(PTD_RETURN_STACK_DEPTH)

static const uint8_t indirect_call[] = { 0xff, 0xd0 };

/* The parser has dealt with time, and the view with address spaces. */
static bool bears_on_flow(ptd_packet_type type) {
        return type >= PTD_PACKET_TNT && type <= PTD_PACKET_OWNS_FUP;
}

static void copy_flow(ptd_reference *ref, size_t from, size_t until) {
        const uint8_t *data = ref->parsed->data;

        while (from < until) {
                ptd_packet packet = ptd_packet_read(data + from, data + until);
                size_t size = PTD_MIN(packet.size, until - from);

                if (bears_on_flow(packet.type))
                        memcpy(ref->copy + ROOM_BYTES + from, data + from, size);
                else if (packet.type == PTD_PACKET_TMA && ref->config->errata.skz84 &&
                         (packet.payload & PTD_TMA_RESERVED_BITS))
                        size++;
                from += size;
        }
}

int ptd_reference_begin(ptd_reference *ref, const ptd_timing *timing) {
        size_t size = ROOM_BYTES + ref->parsed->size;

        if (size > ref->copy_capacity) {
                free(ref->copy);
                ref->copy = malloc(size);
                ref->copy_capacity = ref->copy ? size : 0;
                if (!ref->copy)
                        return -ENOMEM;
        }
        memset(ref->copy, 0, size);
        ref->timing = timing;
        ref->reach = 0;
        ref->started = false;
        ref->resume.stretch = NULL;
        return 0;
}

void ptd_reference_clear(ptd_reference *ref) {
        pt_insn_free_decoder(ref->decoder);
        free(ref->copy);
        *ref = (ptd_reference){};
}

/* Where the view has more than one kind of code, the ticks around the instruction may tell which. */
static ptd_code_range find_at_this_time(const ptd_reference *ref, uint64_t address) {
        const ptd_stretch *stretch = ref->run->stretch;
        const ptd_tick *ticks = ref->parsed->ticks;
        uint64_t from_ns = ref->view->from_ns, until_ns = ref->view->until_ns;
        bool is_timed = ref->timing->conversion.mult != 0 && ref->timing->doubt_ns == 0;
        uint32_t tick = ptd_parsed_tick_at(ref->parsed, stretch, ref->run->decision);

        if (is_timed && tick > stretch->first_tick)
                from_ns = ptd_timing_ns(ref->timing, ticks[tick - 1].tsc);
        tick += tick < stretch->end_tick && ticks[tick].decision == ref->run->decision;
        if (is_timed && tick < stretch->end_tick)
                until_ns = ptd_timing_ns(ref->timing, ticks[tick].tsc);
        return ptd_code_index_find(ref->view->code_index, ref->view->process, address, from_ns, until_ns);
}

static int read_code(uint8_t *buffer, size_t size, PTD_UNUSED const struct pt_asid *asid, uint64_t address,
                     void *userdata) {
        /* libipt asks for less only to complete an instruction. */
        bool is_start = size == pt_max_insn_size;
        ptd_reference *ref = userdata;
        const ptd_code_range *range;
        ptd_code_range exact;

        if (ref->making_up_call && address == ref->made_up_address) {
                memcpy(buffer, indirect_call, sizeof(indirect_call));
                return sizeof(indirect_call);
        }

        range = ptd_code_view_find(ref->view, address);
        if (range->ambiguous) {
                exact = find_at_this_time(ref, address);
                range = &exact;
        }
        if (!range->code) {
                ref->missing = range->cause;
                return -pte_nomap;
        }

        size = PTD_MIN(size, range->size - (address - range->start));
        memcpy(buffer, range->code + (address - range->start), size);
        if (is_start && ref->in_64_bit && !ptd_insn_replace_new(buffer, size))
                return -pte_bad_insn;
        return (int) size;
}

/* Moves on to just after the packet that gave a run its address. */
static void find_resume_point(ptd_reference *ref, const ptd_run *run) {
        const ptd_stretch *stretch = run->stretch;
        const uint8_t *packets = ref->copy + ROOM_BYTES;

        if (ref->resume.stretch != stretch) {
                ref->resume.stretch = stretch;
                ref->resume.offset = stretch->offset;
                ref->resume.target = stretch->first_target + stretch->repeats_target;
                ref->resume.mode = stretch->mode;
        }

        while (ref->resume.target < run->target && ref->resume.offset < stretch->end_offset) {
                ptd_packet packet =
                        ptd_packet_read(packets + ref->resume.offset, packets + stretch->end_offset);

                ref->resume.offset += PTD_MIN(packet.size, stretch->end_offset - ref->resume.offset);
                ref->resume.target += packet.type == PTD_PACKET_TIP;
                if (packet.type == PTD_PACKET_MODE_EXEC)
                        ref->resume.mode = packet.payload;
        }
}

/* Copies the packets of a stretch and of all that follow it without loss. */
static void extend_reach(ptd_reference *ref, const ptd_stretch *stretch) {
        const ptd_stretch *end = ref->parsed->stretches + ref->parsed->n_stretches;

        if (stretch->offset < ref->reach)
                return;

        ref->reach = stretch->end_offset;
        for (const ptd_stretch *next = stretch + 1; next < end; next++) {
                if (next->kind == PTD_STRETCH_CLOCK_JUMP)
                        continue;
                if (!next->follows)
                        break;
                ref->reach = next->end_offset;
        }
        copy_flow(ref, stretch->offset, ref->reach);
}

static uint8_t *write_address(uint8_t *p, uint8_t opcode, uint64_t address) {
        *p = opcode | 0xc0; /* with all 64 bits */
        return mempcpy(p + 1, &address, sizeof(address));
}

/* A run that begins at a deferred target begins with the rest of the TNT packet before that. */
static void write_pending_bits(uint8_t *p, const uint8_t *decision) {
        uint64_t bits = 1;

        while (*decision <= PTD_DECISION_TAKEN)
                bits = bits << 1 | *decision++;
        bits = bits > 1 ? bits << 16 | 0xa302 : 0; /* or padding */
        memcpy(p, &bits, LONG_TNT_SIZE);
}

/* Of the call before an inherited return address. 0 is the oldest. */
static uint64_t made_up_address(const ptd_returns *returns, unsigned index) {
        return returns->places[(returns->top - returns->depth + index) % PTD_RETURN_STACK_DEPTH].bias -
               sizeof(indirect_call);
}

/* libipt's return stack can be filled only by running calls. So the header leads to a made-up call before
 * each inherited return address, the oldest first, and the last of those to the run. */
static void write_header(uint8_t *p, const ptd_reference *ref, const ptd_run *run) {
        const ptd_returns *returns = ref->returns;

        p = mempcpy(p, PTD_PSB, PTD_PSB_SIZE);
        p = mempcpy(p, (uint8_t[]){ 0x99, ref->resume.mode }, 2); /* MODE.Exec */

        for (unsigned i = 0; i <= returns->depth; i++) {
                uint64_t address = i < returns->depth ? made_up_address(returns, i) : run->address;

                if (i == 0)
                        p = mempcpy(write_address(p, 0x1d, address), (uint8_t[]){ 0x02, 0x23 },
                                    2); /* FUP, PSBEND */
                else
                        p = write_address(p, 0x0d, address); /* TIP */
        }
        write_pending_bits(p, ref->parsed->decisions + run->decision);
}

static void run_made_up_call(ptd_reference *ref, uint64_t address) {
        struct pt_event event;
        struct pt_insn insn;

        while (ref->status >= 0 && (ref->status & pts_event_pending))
                ref->status = pt_insn_event(ref->decoder, &event, sizeof(event));
        ref->making_up_call = true;
        ref->made_up_address = address;
        if (ref->status >= 0)
                ref->status = pt_insn_next(ref->decoder, &insn, sizeof(insn));
        ref->making_up_call = false;
}

static int restart(ptd_reference *ref, const ptd_run *run) {
        struct pt_config config = *ref->config;

        extend_reach(ref, run->stretch);
        find_resume_point(ref, run);

        config.begin = ref->copy + ROOM_BYTES + ref->resume.offset - HEADER_SIZE(ref->returns->depth);
        config.end = ref->copy + ROOM_BYTES + ref->reach;
        write_header(config.begin, ref, run);

        pt_insn_free_decoder(ref->decoder);
        ref->decoder = pt_insn_alloc_decoder(&config);
        if (!ref->decoder)
                return -ENOMEM;
        pt_image_set_callback(pt_insn_get_image(ref->decoder), read_code, ref);
        ref->status = pt_insn_sync_set(ref->decoder, 0);
        ref->started = true;
        ref->unreadable.status = 0;
        ref->in_64_bit = ref->resume.mode == PTD_MODE_64_BIT;

        for (unsigned i = 0; i < ref->returns->depth; i++)
                run_made_up_call(ref, made_up_address(ref->returns, i));
        return 0;
}

/* Of a near jump or call. No prefix looks like one of these opcodes. */
static unsigned opcode_offset(const struct pt_insn *insn) {
        unsigned i = 0;

        while (i + 1 < insn->size && insn->raw[i] != 0xe8 && insn->raw[i] != 0xe9 && insn->raw[i] != 0xeb &&
               insn->raw[i] != 0xff)
                i++;
        return i;
}

static bool is_indirect(const struct pt_insn *insn) {
        return insn->raw[opcode_offset(insn)] == 0xff;
}

/* A call to the next instruction only fetches its address. */
static bool pushes_return(const struct pt_insn *insn) {
        if (insn->iclass != ptic_call)
                return false;
        for (unsigned i = opcode_offset(insn) + 1; i < insn->size; i++)
                if (insn->raw[i] != 0)
                        return true;
        return is_indirect(insn);
}

static void push_call(ptd_reference *ref, const struct pt_insn *insn) {
        if (pushes_return(insn))
                ptd_returns_push(ref->returns,
                                 (ptd_node_ref){ .bias = insn->ip + insn->size, .tag = ref->view->tag });
}

static ptd_transfer transfer_of(const struct pt_insn *insn) {
        switch (insn->iclass) {
        case ptic_cond_jump:
                return PTD_TRANSFER_BRANCH;
        case ptic_return:
                return PTD_TRANSFER_RETURN;
        case ptic_jump:
                return is_indirect(insn) ? PTD_TRANSFER_INDIRECT_JUMP : PTD_TRANSFER_JUMP;
        case ptic_call:
                return is_indirect(insn) ? PTD_TRANSFER_INDIRECT_CALL : PTD_TRANSFER_CALL;
        case ptic_far_call:
                return PTD_TRANSFER_FAR_CALL;
        case ptic_far_return:
                return PTD_TRANSFER_FAR_RETURN;
        case ptic_far_jump:
                return PTD_TRANSFER_FAR_JUMP;
        default:
                return PTD_TRANSFER_NONE;
        }
}

static void mismatch(ptd_run *run, uint64_t address) {
        ptd_run_fail(run, PTD_FAULT_BAD_TRACE, address, "the trace does not match the code");
        run->address = 0;
}

/* Returns whether one of them ended the run. */
static bool take_events(ptd_reference *ref, ptd_run *run) {
        const ptd_stretch *stretch = run->stretch;

        while (ref->status >= 0 && (ref->status & pts_event_pending)) {
                struct pt_event event;

                ref->status = pt_insn_event(ref->decoder, &event, sizeof(event));
                if (ref->status >= 0 && event.type == ptev_exec_mode)
                        ref->in_64_bit = event.variant.exec_mode.mode == ptem_64bit;
                if (ref->status < 0 || (event.type != ptev_disabled && event.type != ptev_async_disabled &&
                                        event.type != ptev_async_branch))
                        continue;

                if (run->decision == stretch->end_decision)
                        run->address = stretch->end_address;
                else
                        mismatch(run, run->address);
                return true;
        }

        if (ref->status < 0)
                mismatch(run, run->address);
        return ref->status < 0;
}

/* Of an instruction that needs no trace. */
static uint64_t successor_of(const struct pt_insn *insn) {
        unsigned first = opcode_offset(insn) + 1;
        uint64_t displacement = 0;

        if (insn->iclass == ptic_jump || insn->iclass == ptic_call) {
                displacement = insn->raw[insn->size - 1] & 0x80 ? UINT64_MAX : 0;
                memcpy(&displacement, insn->raw + first, PTD_MIN(insn->size - first, sizeof(uint32_t)));
        }
        return insn->ip + insn->size + displacement;
}

/* From 2.2 on, libipt reads on to the next branch that needs the trace. If it fails on the way, it says so
 * with the last good instruction. The version that counts is the one that was loaded. */
static bool reads_ahead(void) {
        struct pt_version version = pt_library_version();

        return version.major > 2 || (version.major == 2 && version.minor >= 2);
}

/* pt_insn_next(), as it was before that. */
static void read_next(ptd_reference *ref, struct pt_insn *insn) {
        if (ref->unreadable.status != 0) {
                ref->status = PTD_EXCHANGE(ref->unreadable.status, 0);
                insn->ip = ref->unreadable.address;
                return;
        }
        ref->status = pt_insn_next(ref->decoder, insn, sizeof(*insn));
        if ((ref->status == -pte_nomap || ref->status == -pte_bad_insn) && insn->iclass != ptic_error &&
            reads_ahead()) {
                ref->unreadable.status = PTD_EXCHANGE(ref->status, 0);
                ref->unreadable.address = successor_of(insn);
        }
}

static void fail_to_read(const ptd_reference *ref, ptd_run *run, uint64_t address) {
        if (ref->status == -pte_nomap)
                ptd_run_fail(run, PTD_FAULT_MISSING_CODE, address, ref->missing);
        else if (ref->status == -pte_bad_insn)
                ptd_run_fail(run, PTD_FAULT_BAD_INSTRUCTION, address,
                             "the bytes here are no known instruction");
        else
                mismatch(run, run->address);
}

/* A block of the graph that begins at an address, or NULL. */
static const ptd_block *find_block(ptd_reference *ref, uint64_t address, uint64_t *ret_bias) {
        const ptd_code_range *range = ptd_code_view_find(ref->view, address);
        uint32_t node =
                ref->in_64_bit && range->code ? ptd_graph_find(ref->builder, range, address) : PTD_NO_NODE;

        if (node == PTD_NO_NODE || !ptd_graph_build(ref->builder, node))
                return NULL;
        *ret_bias = range->bias;
        return &ref->builder->graph->blocks[node];
}

static bool block_has(const ptd_block *block, unsigned index, unsigned length, ptd_transfer transfer) {
        return block && index < block->count && ((block->lengths >> (4 * index)) & 15) == length &&
               transfer == (index + 1 == block->count ? block->transfer : PTD_TRANSFER_NONE);
}

/* A step for each instruction would take many times the memory. So as long as libipt's instructions are
 * those of a block of the graph, they share a step. */
static int add_instruction(ptd_reference *ref, ptd_segment_path *path, const struct pt_insn *insn,
                           ptd_transfer transfer) {
        uint64_t bias;

        if (PTD_EXCHANGE(ref->open.address, insn->ip + insn->size) == insn->ip && ref->in_64_bit &&
            block_has(ref->open.block, ref->open.count, insn->size, transfer)) {
                ref->open.count++;
                ptd_path_extend(path);
                return 0;
        }

        if (path->spare_steps == 0)
                return -ENOBUFS;
        path->spare_steps--;
        ref->open.block = find_block(ref, insn->ip, &bias);
        ref->open.count = 1;
        if (block_has(ref->open.block, 0, insn->size, transfer))
                return ptd_path_add(path, bias, ref->open.block - ref->builder->graph->blocks, 1);
        ref->open.block = NULL;
        return ptd_path_add(path, insn->ip, ptd_lone_node(insn->size, transfer), 1);
}

/* libipt keeps the call of a return that was not compressed, and would later return there. So it is started
 * anew without. If no other call is left, this finds the stack empty before libipt can use the stale one. */
static int take_return(ptd_reference *ref, ptd_run *run, unsigned decision) {
        bool knows_call = ref->returns->depth > 0;

        ptd_returns_drop(ref->returns);
        if (decision == PTD_DECISION_TAKEN && !knows_call)
                ref->status = -pte_retstack_empty;
        if (decision != PTD_DECISION_TARGET || ref->returns->depth == 0 || ref->status < 0)
                return 0;

        run->address = ref->parsed->targets[run->target - 1];
        return restart(ref, run);
}

/* For an indirect branch whose target does not follow the TNT packet that is due. Each version of libipt has
 * its own opinion of that. */
static int status_without_target(const ptd_reference *ref, const ptd_run *run) {
        uint32_t next = run->decision + 1;

        while (next < run->stretch->end_decision && ref->parsed->decisions[next] <= PTD_DECISION_TAKEN)
                next++;
        return next == run->stretch->end_decision ? -pte_eos : -pte_bad_query;
}

static int take_decision(ptd_reference *ref, ptd_run *run, ptd_transfer transfer, ptd_segment_path *path) {
        unsigned decision;

        if (transfer != PTD_TRANSFER_BRANCH && transfer != PTD_TRANSFER_RETURN)
                ptd_deferral_meet(ref->deferral, ref->parsed->decisions, run->decision);
        decision = ref->parsed->decisions[run->decision] & PTD_DECISION_MASK;
        if (transfer != PTD_TRANSFER_BRANCH && transfer != PTD_TRANSFER_RETURN &&
            decision != PTD_DECISION_TARGET)
                ref->status = status_without_target(ref, run);
        run->target += decision == PTD_DECISION_TARGET;
        path->spare_steps++;
        ptd_path_place_ticks(path, ++run->decision, 1);
        return transfer == PTD_TRANSFER_RETURN ? take_return(ref, run, decision) : 0;
}

static void fail_to_proceed(const ptd_reference *ref, ptd_run *run, uint64_t address) {
        if (ref->status == -pte_retstack_empty)
                ptd_run_lose_return(run, address);
        else if (ref->status == -pte_eos && run->stretch->end == PTD_ENDS_OPEN)
                run->address = 0; /* its target was deferred, and then lost */
        else
                mismatch(run, address);
}

/* Instructions that take no decision repeat for ever once they repeat at all. */
typedef struct watch {
        uint64_t count;
        uint64_t landmark, next_landmark_count;
} watch;

static bool trips_guard(const ptd_guards *guards, watch *w, ptd_run *run, uint64_t address) {
        if (w->next_landmark_count != 0 && address == w->landmark)
                ptd_run_fail(run, PTD_FAULT_ENDLESS_LOOP, address,
                             "the code loops here without end, and the trace does not say for how long");
        else if (w->count >= guards->run_limit)
                ptd_run_fail(run, PTD_FAULT_RUN_TOO_LONG, address,
                             "too many instructions ran without a packet");
        else if (w->count >= guards->loop_threshold && w->count >= w->next_landmark_count) {
                w->landmark = address;
                w->next_landmark_count = 2 * w->count;
        }
        w->count++;
        return run->fault != PTD_FAULT_NONE;
}

static bool has_arrived(const ptd_run *run, uint64_t address) {
        const ptd_stretch *stretch = run->stretch;

        return run->decision == stretch->end_decision &&
               (stretch->end == PTD_ENDS_OPEN ||
                (stretch->end == PTD_ENDS_AT_ADDRESS && address == stretch->end_address));
}

int ptd_reference_run(ptd_reference *ref, ptd_run *run, ptd_segment_path *path) {
        struct pt_insn insn = {};
        bool must_stop = false;
        watch guard = {};
        int r;

        ref->run = run;
        ref->open.block = NULL;
        if ((!run->continues || !ref->started) && restart(ref, run) < 0)
                return -ENOMEM;

        while (!take_events(ref, run)) {
                ptd_transfer transfer;

                if (must_stop) {
                        mismatch(run, insn.ip);
                        break;
                }
                push_call(ref, &insn);
                insn = (struct pt_insn){ .ip = run->address };
                read_next(ref, &insn);
                run->address = insn.ip;
                if (has_arrived(run, insn.ip))
                        break;
                if (insn.iclass == ptic_error || ref->status == -pte_bad_insn) {
                        fail_to_read(ref, run, insn.ip);
                        break;
                }
                if (trips_guard(ref->guards, &guard, run, insn.ip))
                        break;

                transfer = transfer_of(&insn);
                r = add_instruction(ref, path, &insn, transfer);
                if (r == -ENOBUFS) {
                        ptd_run_fail(
                                run, PTD_FAULT_RUN_TOO_LONG, insn.ip,
                                "far more instructions ran than the packets since the last sync point account for");
                        break;
                }
                if (r < 0)
                        return r;

                /* A branch after the last decision is the one that stopped tracing. */
                must_stop = ptd_transfer_decides(transfer) && run->decision == run->stretch->end_decision;
                if (ptd_transfer_decides(transfer) && !must_stop) {
                        if (take_decision(ref, run, transfer, path) < 0)
                                return -ENOMEM;
                        guard = (watch){};
                }
                if (ref->status < 0) {
                        fail_to_proceed(ref, run, insn.ip);
                        break;
                }
        }

        /* A call that stops tracing is not counted, but one that an interrupt follows is. */
        if (run->stretch->end == PTD_ENDS_INTERRUPTED || run->stretch->end == PTD_ENDS_DIVERTED)
                push_call(ref, &insn);
        return 0;
}

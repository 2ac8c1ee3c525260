#include "lib/debug/gdb/server.h"

#include <inttypes.h>

#include "lib/base/text.h"
#include "lib/debug/gdb/session.h"

#define WORD 8
#define UNREADABLE "E14"

/* DWARF's numbers, in gdb's order. It asks for each later register alone. */
static const uint8_t register_order[PTD_REGISTERS] = { 0, 3,  2,  1,  4,  5,  6,  7, 8,
                                                       9, 10, 11, 12, 13, 14, 15, 16 };

static int list_features(ptd_gdb_session *s, const char *arguments PTD_UNUSED) {
        ptd_packet_printf(&s->link,
                          "PacketSize=%x;QStartNoAckMode+;ReverseStep+;ReverseContinue+;swbreak+;hwbreak+;"
                          "qXfer:auxv:read+;qXfer:exec-file:read+;qXfer:features:read+;"
                          "qXfer:libraries-svr4:read+;qXfer:threads:read+",
                          PTD_PACKET_BYTES);
        return 0;
}

static int stop_acknowledging(ptd_gdb_session *s, const char *arguments PTD_UNUSED) {
        s->link.quiet = true;
        return ptd_gdb_reply(s, "OK");
}

static int leave(ptd_gdb_session *s, const char *arguments PTD_UNUSED) {
        s->done = true;
        return ptd_gdb_reply(s, "OK");
}

static int name_thread(ptd_gdb_session *s, const char *arguments PTD_UNUSED) {
        ptd_packet_printf(&s->link, "QC%" PRIx64, ptd_gdb_tid(s, s->selected));
        return 0;
}

/* SIZE_MAX for "any", "all" and threads that do not exist. */
static size_t parse_thread(const ptd_gdb_session *s, const char *text) {
        uint64_t tid;

        return ptd_packet_number(&text, &tid) ? ptd_debuggee_find_thread(s->target->debuggee, (int64_t) tid)
                                              : SIZE_MAX;
}

static int select_thread(ptd_gdb_session *s, const char *arguments) {
        size_t thread = parse_thread(s, arguments);

        if (thread != SIZE_MAX)
                s->selected = thread;
        return ptd_gdb_reply(s, "OK");
}

static int select_resumed(ptd_gdb_session *s, const char *arguments) {
        s->resumed = parse_thread(s, arguments);
        return ptd_gdb_reply(s, "OK");
}

static int check_thread(ptd_gdb_session *s, const char *arguments) {
        return ptd_gdb_reply(s, parse_thread(s, arguments) != SIZE_MAX ? "OK" : PTD_GDB_REFUSED);
}

static int send_registers(ptd_gdb_session *s, const char *arguments PTD_UNUSED) {
        ptd_gdb_target *target = s->target;
        const ptd_position *position = &target->replay.positions[s->selected];
        int r = ptd_gdb_target_lay_out_frames(target, s->selected, s->err);

        for (size_t i = 0; r == 0 && i < PTD_REGISTERS; i++) {
                unsigned number = register_order[i];
                uint64_t value = target->overlay.registers.values[number];

                if (ptd_registers_know(&target->overlay.registers, number) ||
                    (!position->lost && number != PTD_REGISTER_IP &&
                     ptd_gdb_target_register(target, s->selected, position->item.id, number, &value)))
                        ptd_packet_add_hex(&s->link, &value, sizeof(value));
                else
                        ptd_gdb_reply(s, "xxxxxxxxxxxxxxxx");
        }
        return r;
}

/* What is known of memory comes before the overlay, so that a smashed stack looks as it was. */
static bool read_bytes(ptd_gdb_target *target, uint64_t address, unsigned size, uint64_t *ret) {
        const ptd_map_entry *word = ptd_map_find(&target->overlay.words, address & -WORD);
        bool stand_in = word && ptd_is_stand_in(word->number);

        if (!stand_in && ptd_gdb_target_memory(target, address, size, ret))
                return true;
        if (word)
                *ret = word->number >> 8 * (address % WORD);
        return word;
}

/* The reply ends before the first byte that is not known. */
static int send_memory(ptd_gdb_session *s, const char *arguments) {
        uint64_t address, length, value;
        int r;

        if (!ptd_packet_number(&arguments, &address) || !ptd_packet_number(&arguments, &length))
                return ptd_gdb_reply(s, PTD_GDB_REFUSED);
        r = ptd_gdb_target_lay_out_frames(s->target, s->selected, s->err);

        for (length = PTD_MIN(length, PTD_PACKET_BYTES / 2); r == 0 && length > 0;) {
                unsigned size = PTD_MIN(length, WORD - address % WORD);

                if (!read_bytes(s->target, address, size, &value) &&
                    !read_bytes(s->target, address, size = 1, &value))
                        break;
                ptd_packet_add_hex(&s->link, &value, size);
                address += size;
                length -= size;
        }
        return r ?: ptd_gdb_reply(s, s->link.reply_size > 0 ? "" : UNREADABLE);
}

/* Going backward, gdb does not say which thread is to step. It is the one that gdb has looked at last. */
static size_t resumed_thread(const ptd_gdb_session *s) {
        return s->resumed != SIZE_MAX ? s->resumed : s->selected;
}

static int step_back(ptd_gdb_session *s, const char *arguments PTD_UNUSED) {
        return ptd_gdb_run(s, resumed_thread(s), PTD_BACKWARD, true);
}

static int run_back(ptd_gdb_session *s, const char *arguments PTD_UNUSED) {
        return ptd_gdb_run(s, resumed_thread(s), PTD_BACKWARD, false);
}

/* Actions such as "s:TID;c". A signal that gdb wants to pass on has been delivered already. */
static int resume(ptd_gdb_session *s, const char *arguments) {
        const char *colon = strchr(arguments, ':');
        size_t thread = colon ? parse_thread(s, colon + 1) : SIZE_MAX;

        return ptd_gdb_run(s, thread != SIZE_MAX ? thread : s->selected, PTD_FORWARD,
                           arguments[0] == 's' || arguments[0] == 'S');
}

/* The first whose name begins the request answers it. */
static const struct gdb_request {
        const char *name;
        int (*handle)(ptd_gdb_session *s, const char *arguments);
        const char *reply; /* where it is always the same */
} requests[] = {
        { "?", ptd_gdb_first_stop, NULL },
        { "bc", run_back, NULL },
        { "bs", step_back, NULL },
        { "D", leave, NULL },
        { "g", send_registers, NULL },
        { "Hc", select_resumed, NULL },
        { "Hg", select_thread, NULL },
        { "k", leave, NULL },
        { "m", send_memory, NULL },
        { "p", NULL, "xx" },
        { "qAttached", NULL, "1" },
        { "qCRC", NULL, "" },
        { "qC", name_thread, NULL },
        { "qRcmd,", ptd_gdb_monitor, NULL },
        { "QStartNoAckMode", stop_acknowledging, NULL },
        { "qSupported", list_features, NULL },
        { "qXfer:", ptd_gdb_transfer, NULL },
        { "T", check_thread, NULL },
        { "vCont?", NULL, "vCont;c;C;s;S" },
        { "vCont;", resume, NULL },
        { "vFile:", ptd_gdb_file_request, NULL },
        { "vKill", leave, NULL },
        { "Z", ptd_gdb_insert_point, NULL },
        { "z", ptd_gdb_remove_point, NULL },
        /* The past cannot be changed. */
        { "G", NULL, PTD_GDB_REFUSED },
        { "M", NULL, PTD_GDB_REFUSED },
        { "P", NULL, PTD_GDB_REFUSED },
        { "X", NULL, PTD_GDB_REFUSED },
};

static int answer(ptd_gdb_session *s) {
        PTD_FOREACH(request, requests, PTD_ELEMENTS(requests)) {
                const char *arguments = ptd_skip_prefix(s->link.request, request->name);

                if (arguments)
                        return request->handle ? request->handle(s, arguments)
                                               : ptd_gdb_reply(s, request->reply);
        }
        return 0;
}

int ptd_gdb_serve(ptd_gdb_target *target, size_t thread, FILE *in, FILE *out, ptd_error *err) {
        PTD_AUTO(ptd_freep) ptd_gdb_session *s = calloc(1, sizeof(*s));

        if (!s)
                return ptd_error_oom(err);
        s->target = target;
        s->selected = thread;
        s->resumed = SIZE_MAX;
        s->err = err;
        s->link.in = in;
        s->link.out = out;

        while (!s->done && ptd_packet_receive(&s->link) > 0) {
                int r = answer(s);

                if (r < 0)
                        return r;
                /* gdb has gone. */
                if (ptd_packet_send(&s->link) < 0)
                        break;
        }
        return 0;
}

/* Reads a log. Zydis says what each instruction is. */
#include <Zydis/Zydis.h>
#include <fcntl.h>

#include "lib/base/map.h"
#include "lib/format/elf.h"
#include "tests/truth/tool/replay.h"

typedef struct loader {
        program *program;
        ptd_bundle *bundle;
        const uint32_t *at, *end;
        int32_t first_id;       /* 0 if threads keep their ids */
        ptd_map thread_indexes; /* by real tid */
        size_t current;
        ZydisDecoder decoder;
} loader;

static instruction_kind kind_of(const ZydisDecodedInstruction *decoded) {
        bool direct = decoded->raw.imm[0].is_relative;

        switch (decoded->meta.category) {
        case ZYDIS_CATEGORY_COND_BR:
                return KIND_BRANCH;
        case ZYDIS_CATEGORY_UNCOND_BR:
                return direct ? KIND_JUMP : KIND_INDIRECT_JUMP;
        case ZYDIS_CATEGORY_CALL:
                return direct ? KIND_CALL : KIND_INDIRECT_CALL;
        case ZYDIS_CATEGORY_RET:
                return KIND_RETURN;
        case ZYDIS_CATEGORY_SYSCALL:
                return KIND_SYSCALL;
        default:
                return KIND_OTHER;
        }
}

/* Whether the newest mapping at an address is of a file that the bundle lacks. */
static bool is_missing(const loader *l, uint64_t address) {
        const program *p = l->program;

        for (size_t i = p->n_events; i-- > 0;) {
                const event *e = &p->events[i];

                if (e->record->type == LOG_MAP && p->threads[e->thread].pid == p->threads[l->current].pid &&
                    address >= e->record->values[0] && address < e->record->values[1])
                        return l->bundle->files[e->file].missing;
        }
        return true;
}

static void define(loader *l, const log_record *record) {
        instruction *i = APPEND(l->program->instructions, l->program->n_instructions);
        ZydisDecodedInstruction decoded;

        *i = (instruction){ .address = record->values[0] + settings.shift, .kind = KIND_INTERRUPTED };
        if (record->payload_size == 0)
                return;
        if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&l->decoder, NULL, record + 1, record->payload_size,
                                                      &decoded)))
                errx(EXIT_FAILURE, "cannot decode the instruction at %#" PRIx64, i->address);
        i->length = decoded.length;
        i->kind = kind_of(&decoded);
        i->displacement = (int32_t) decoded.raw.imm[0].value.s;
        i->missing = is_missing(l, record->values[0]);
}

/* A string instruction is logged once for each repeat, but Intel PT knows it as one. */
static void add_step(program *p, thread *t, uint32_t number) {
        const instruction *i = &p->instructions[number];

        if (t->n_steps > 0 && i->kind == KIND_OTHER) {
                const instruction *previous = &p->instructions[t->steps[t->n_steps - 1]];

                if (previous->address == i->address && previous->kind == KIND_OTHER)
                        return;
        }
        *APPEND(t->steps, t->n_steps) = number;
}

static event *add_event(loader *l, const log_record *record) {
        program *p = l->program;
        event *e = APPEND(p->events, p->n_events);

        *e = (event){ .record = record, .thread = l->current };
        PTD_FOREACH(t, p->threads, p->n_threads)
                *APPEND(e->positions, e->n_positions) = t->n_steps;
        return e;
}

static void select_thread(loader *l, const log_record *record) {
        program *p = l->program;

        if (!ptd_map_find(&l->thread_indexes, record->values[1])) {
                MUST(ptd_map_ensure(&l->thread_indexes, record->values[1]))->number = p->n_threads;
                int32_t tid = l->first_id + p->n_threads;
                int32_t pid =
                        l->first_id + MUST(ptd_map_find(&l->thread_indexes, record->values[0]))->number;
                *APPEND(p->threads, p->n_threads) =
                        (thread){ .program = p,
                                  .pid = l->first_id ? pid : (int32_t) record->values[0],
                                  .tid = l->first_id ? tid : (int32_t) record->values[1] };
        }
        l->current = ptd_map_find(&l->thread_indexes, record->values[1])->number;
}

static const log_record *take_record(loader *l) {
        const log_record *record = (const void *) l->at;

        l->at += LOG_WORDS(sizeof(*record) + record->payload_size);
        return record;
}

static ptd_file read_mapped_file(loader *l, const char *path) {
        ptd_file file = { .system_path = MUST(strdup(path)) };
        ptd_elf elf;

        if (l->at < l->end && *l->at == LOG_CONTENT) {
                const log_record *content = take_record(l);

                file.content = (ptd_blob){ .storage = PTD_BLOB_BORROWED,
                                           .data = (const void *) (content + 1),
                                           .size = content->payload_size };
        } else if (ptd_streq(path, LOG_ANONYMOUS))
                return (ptd_file){ .system_path = file.system_path, .missing = strdup("a JIT wrote it") };
        else if (ptd_blob_map(&file.content, AT_FDCWD, path) < 0)
                errx(EXIT_FAILURE, "cannot read %s", path);

        if (ptd_elf_inspect(&file.content, &elf) >= 0)
                file.build_id = elf.build_id;
        if (settings.missing && strstr(path, settings.missing)) {
                file.content = (ptd_blob){ 0 };
                file.missing = strdup("it could not be opened");
        }
        return file;
}

static uint64_t add_file(ptd_bundle *bundle, ptd_file file) {
        PTD_FOREACH(known, bundle->files, bundle->n_files)
                if (ptd_streq(known->system_path, file.system_path) &&
                    ptd_streq(known->build_id ?: "", file.build_id ?: ""))
                        return known - bundle->files;
        *APPEND(bundle->files, bundle->n_files) = file;
        return bundle->n_files - 1;
}

static void read_record(loader *l) {
        const log_record *record = take_record(l);

        if (record->type == LOG_DEFINE)
                define(l, record);
        else if (record->type == LOG_TRUE_IDS)
                l->first_id = 0;
        else if (record->type == LOG_THREAD)
                select_thread(l, record);
        else if (record->type == LOG_MAP)
                add_event(l, record)->file = add_file(l->bundle, read_mapped_file(l, (char *) (record + 1)));
        else
                add_event(l, record);
        if (record->type == LOG_EXIT)
                l->program->threads[l->current].exits = true;
}

/* An instruction can only be replayed if the next one is known, or if it leaves user mode. */
static void set_end(thread *t) {
        t->end = t->n_steps;
        if (t->end > 0 && instruction_at(t, t->end - 1)->kind < KIND_SYSCALL)
                t->end--;
        if (settings.limit && t->end > settings.limit) {
                t->end = settings.limit;
                t->exits = false;
        }
}

static void repeat_and_cut(program *p) {
        if (p->n_threads != 1)
                errx(EXIT_FAILURE, "--repeat and --threads need a log of one thread");

        thread whole = p->threads[0];

        /* The program may have ended itself with a signal. */
        if (settings.repeat > 1 && instruction_at(&whole, whole.end - 1)->kind == KIND_INTERRUPTED)
                whole.n_steps = --whole.end;

        uint64_t total = whole.end * settings.repeat;

        if (settings.repeat > 1 && instruction_at(&whole, whole.end - 1)->kind != KIND_SYSCALL)
                errx(EXIT_FAILURE, "--repeat needs a log that ends with a system call");
        p->timeless = true;
        p->n_threads = 0;
        for (uint64_t i = 0; i < settings.threads; i++) {
                thread *t = APPEND(p->threads, p->n_threads);

                *t = whole;
                t->tid += i;
                t->start = t->position = total * i / settings.threads;
                t->end = total * (i + 1) / settings.threads;
                t->exits = false;
        }
}

void program_load(program *p, const char *path, int32_t first_id, ptd_bundle *bundle) {
        loader l = { .program = p, .bundle = bundle, .first_id = first_id };
        ptd_blob log = { 0 };

        if (ptd_blob_map(&log, AT_FDCWD, path) < 0 || log.size == 0)
                errx(EXIT_FAILURE, "cannot read %s", path);
        l.at = (const void *) log.data;
        l.end = l.at + log.size / sizeof(*l.at);
        ZydisDecoderInit(&l.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);

        while (l.at < l.end) {
                if (*l.at >= LOG_FIRST_RECORD)
                        read_record(&l);
                else
                        add_step(p, &p->threads[l.current], *l.at++);
        }

        p->hidden = settings.hidden && strstr(path, settings.hidden);
        PTD_FOREACH(t, p->threads, p->n_threads)
                set_end(t);
        if (settings.repeat > 1 || settings.threads > 1)
                repeat_and_cut(p);
}

/* Joins the chunks that perf read from each ring into one stream. */
#include "lib/convert/import/importer.h"
#include "lib/convert/spool.h"

/* No kernel supports more. */
#define MAX_CPUS 8192
#define MAX_PADDING 7
/* A PSB and the TSC after it, which is enough to tell one from another. */
#define SIGNATURE_SIZE 48
#define MAX_OVERLAP_ATTEMPTS 64

/* A place where the kernel found a ring full and dropped packets. */
typedef struct loss {
        int32_t owner;
        uint64_t offset;
} loss;

typedef struct joiner {
        ptd_importer *importer;
        loss *losses; /* in the order of the chunks */
        size_t n_losses, next_loss;
        ptd_stream *stream;
        FILE *spool;
} joiner;

static void joiner_clear(joiner *state) {
        free(state->losses);
        ptd_fclosep(&state->spool);
}

/* A CPU or a thread. ptd_import_streams() has put whichever it is into cpu. */
static int32_t owner_of(const ptd_perf_chunk *chunk) {
        return chunk->header.cpu;
}

static int compare_chunks(const void *left, const void *right) {
        const ptd_perf_chunk *a = left, *b = right;

        return PTD_COMPARE(owner_of(a), owner_of(b)) ?: PTD_COMPARE(a->packets.data, b->packets.data);
}

static int compare_losses(const void *left, const void *right) {
        const loss *a = left, *b = right;

        return PTD_COMPARE(a->owner, b->owner) ?: PTD_COMPARE(a->offset, b->offset);
}

static int find_losses(joiner *state) {
        const ptd_perf_file *file = &state->importer->file;

        PTD_FOREACH(record, file->records, file->n_records) {
                ptd_bytes body = record->body;
                ptd_perf_aux aux;
                loss *slot;

                if (record->type != PERF_RECORD_AUX || !ptd_bytes_take(&body, &aux, sizeof(aux)) ||
                    !(aux.flags & PERF_AUX_FLAG_TRUNCATED) || file->info.snapshot)
                        continue;
                slot = PTD_APPEND(state->losses, state->n_losses);
                if (!slot)
                        return -ENOMEM;
                *slot = (loss){ file->info.per_cpu ? record->cpu : record->tid, aux.offset + aux.size };
        }
        PTD_SORT(state->losses, state->n_losses, compare_losses);
        if (state->n_losses > 0)
                ptd_import_warn(state->importer->options,
                                "perf fell behind and lost trace %zu time%s; give it a larger -m,SIZE",
                                state->n_losses, state->n_losses == 1 ? "" : "s");
        return 0;
}

/* ahead is how far past what has been written it lies. */
static int add_break(joiner *state, uint64_t ahead, const char *cause) {
        ptd_stream *stream = state->stream;
        uint64_t offset = ftello(state->spool) + ahead;

        if (stream->n_breaks > 0 && stream->breaks[stream->n_breaks - 1].offset >= offset)
                return 0;
        return ptd_stream_add_break(stream, offset, cause);
}

/* Whether next starts where chunk ends, but for padding. If so, gives chunk's true size. */
static bool is_followed_by(const ptd_perf_chunk *chunk, const ptd_perf_chunk *next, size_t *ret_size) {
        uint64_t size = next->header.offset - chunk->header.offset;

        if (size > chunk->packets.size || chunk->packets.size - size > MAX_PADDING)
                return false;
        *ret_size = size;
        return true;
}

/* Snapshots of one ring repeat each other unless it went round in between. If next repeats the end of
 * chunk, gives chunk's size without padding, and where next goes on from there. */
static bool find_overlap(ptd_bytes chunk, ptd_bytes next, size_t *ret_size, size_t *ret_skip) {
        const uint8_t *first = memmem(next.data, next.size, PTD_PSB, PTD_PSB_SIZE), *at = chunk.data, *end;
        size_t size = chunk.size, available;
        unsigned attempts = 0;

        if (!first)
                return false;
        while (size > 0 && chunk.size - size < MAX_PADDING && chunk.data[size - 1] == 0)
                size--;
        end = chunk.data + size;
        available = next.data + next.size - first;

        for (; (at = memmem(at, end - at, PTD_PSB, PTD_PSB_SIZE)); at += PTD_PSB_SIZE) {
                size_t shared = end - at;

                if (shared > available || memcmp(at, first, PTD_MIN(shared, SIGNATURE_SIZE)) != 0)
                        continue;
                if (memcmp(at, first, shared) == 0) {
                        *ret_size = size;
                        *ret_skip = first - next.data + shared;
                        return true;
                }
                if (++attempts == MAX_OVERLAP_ATTEMPTS)
                        break;
        }
        return false;
}

static int mark_losses(joiner *state, const ptd_perf_chunk *chunk, size_t size) {
        for (; state->next_loss < state->n_losses; state->next_loss++) {
                const loss *next = state->losses + state->next_loss;
                uint64_t start = chunk->header.offset;

                if (next->owner < owner_of(chunk) ||
                    (next->owner == owner_of(chunk) && next->offset < start))
                        continue;
                if (next->owner > owner_of(chunk) || next->offset - start > size)
                        break;
                if (add_break(state, next->offset - start, "perf's buffer was full") < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* Notes that a chunk ends at offset, in the stream of the newest CPU. */
static int add_seam(ptd_importer *importer, const ptd_perf_chunk *chunk, uint64_t offset) {
        ptd_import_seam *seam;

        if (!importer->file.info.snapshot || !importer->file.info.per_cpu)
                return 0;
        seam = PTD_APPEND(importer->seams, importer->n_seams);
        if (!seam)
                return -ENOMEM;
        *seam = (ptd_import_seam){ importer->bundle->n_cpus - 1, offset, chunk->header.reference_tsc };
        return 0;
}

/* Marks what is missing between a chunk that has just been written and the next. */
static int mark_joint(joiner *state, const ptd_perf_chunk *chunk, bool continues) {
        const ptd_perf_pt_info *info = &state->importer->file.info;

        if (!continues)
                return add_break(state, 0,
                                 info->snapshot ? "the ring was overwritten between two of perf's snapshots"
                                                : "perf lost part of the trace");
        /* A thread's own stream has no switch records to tell whether it ran meanwhile. */
        if (info->snapshot && !info->per_cpu)
                return add_break(state, 0, "perf took a snapshot");
        return add_seam(state->importer, chunk, ftello(state->spool));
}

static int join(joiner *state, const ptd_perf_chunk *chunks, size_t count) {
        bool snapshots = state->importer->file.info.snapshot;
        size_t skip = 0;

        for (size_t i = 0; i < count; i++) {
                const ptd_perf_chunk *chunk = chunks + i, *next = chunk + 1;
                size_t size = chunk->packets.size, next_skip = 0;
                bool continues =
                        i + 1 < count &&
                        ((snapshots && find_overlap(chunk->packets, next->packets, &size, &next_skip)) ||
                         is_followed_by(chunk, next, &size));
                int r = mark_losses(state, chunk, size);

                /* Zeros that were taken for padding may have been written already. */
                if (size < skip && continues)
                        next_skip = PTD_MIN(next_skip + skip - size, next->packets.size);
                else if (size > skip)
                        fwrite(chunk->packets.data + skip, 1, size - skip, state->spool);
                skip = next_skip;

                if (r >= 0 && i + 1 < count)
                        r = mark_joint(state, chunk, continues);
                if (r < 0)
                        return r;
        }
        return 0;
}

static ptd_stream *add_stream(ptd_importer *importer, int32_t owner) {
        ptd_bundle *bundle = importer->bundle;
        ptd_map_entry *entry;
        ptd_task *task;
        ptd_cpu *cpu;

        if (!importer->file.info.per_cpu) {
                task = ptd_import_task(importer, -1, owner);
                return task && ptd_map_ensure(&importer->ran, owner) ? &task->stream : NULL;
        }
        cpu = PTD_APPEND(bundle->cpus, bundle->n_cpus);
        entry = ptd_map_ensure(&importer->cpus, owner);
        if (!cpu || !entry)
                return NULL;
        cpu->id = owner;
        entry->number = bundle->n_cpus - 1;
        return &cpu->stream;
}

static int spool_stream(joiner *state, const ptd_perf_chunk *chunks, size_t count, ptd_error *err) {
        int r = ptd_spool_open(&state->spool, err);

        if (r < 0)
                return r;
        if (join(state, chunks, count) < 0)
                return ptd_error_oom(err);
        r = ptd_spool_map(state->spool, &state->stream->packets, err);
        fclose(PTD_STEAL(state->spool));
        return r;
}

static int import_stream(joiner *state, const ptd_perf_chunk *chunks, size_t count, ptd_error *err) {
        int32_t owner = owner_of(chunks);
        int r = 0;

        if (state->importer->file.info.per_cpu ? owner < 0 || owner >= MAX_CPUS : owner <= 0)
                return ptd_error_set(
                        err, -EBADMSG,
                        "The file is damaged: a trace belongs to no CPU or thread; record it again");
        state->stream = add_stream(state->importer, owner);
        if (!state->stream)
                return ptd_error_oom(err);
        state->stream->wrapped = chunks->header.offset > 0;

        if (count == 1 && state->n_losses == 0)
                state->stream->packets = (ptd_blob){ .storage = PTD_BLOB_BORROWED,
                                                     .data = chunks->packets.data,
                                                     .size = chunks->packets.size };
        else
                r = spool_stream(state, chunks, count, err);
        if (r >= 0 && add_seam(state->importer, chunks + count - 1, state->stream->packets.size) < 0)
                return ptd_error_oom(err);
        return r;
}

int ptd_import_streams(ptd_importer *importer, ptd_error *err) {
        PTD_AUTO(joiner_clear) joiner state = { .importer = importer };
        ptd_perf_file *file = &importer->file;
        int r = 0;

        if (find_losses(&state) < 0)
                return ptd_error_oom(err);
        PTD_FOREACH(chunk, file->chunks, file->n_chunks)
                if (!file->info.per_cpu)
                        chunk->header.cpu = chunk->header.tid;
        PTD_SORT(file->chunks, file->n_chunks, compare_chunks);

        for (size_t first = 0, end = 0; r >= 0 && first < file->n_chunks; first = end) {
                while (end < file->n_chunks &&
                       owner_of(file->chunks + end) == owner_of(file->chunks + first))
                        end++;
                r = import_stream(&state, file->chunks + first, end - first, err);
        }
        return r;
}

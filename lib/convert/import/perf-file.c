#include "lib/convert/import/perf-file.h"

#include <byteswap.h>
#include <stddef.h>

#include "lib/base/array.h"
#include "lib/convert/import/decompress.h"

/* With these, hostile sections that overlap cannot multiply the work. */
#define MAX_EVENTS 4096
#define MAX_EVENT_IDS (1 << 20)

static bool find_section(ptd_bytes whole, ptd_perf_section section, ptd_bytes *ret) {
        ptd_bytes before;

        return ptd_bytes_split(&whole, section.offset, &before) &&
               ptd_bytes_split(&whole, section.size, ret);
}

static bool next_record(ptd_bytes *bytes, struct perf_event_header *ret_header, ptd_bytes *ret_body) {
        return ptd_bytes_take(bytes, ret_header, sizeof(*ret_header)) &&
               ret_header->size >= sizeof(*ret_header) &&
               ptd_bytes_split(bytes, ret_header->size - sizeof(*ret_header), ret_body);
}

/* The functions that add to the file return -EBADMSG for damage. */

static int add_event(ptd_perf_file *file, ptd_bytes attr, ptd_bytes ids) {
        struct perf_event_attr *event;
        uint64_t id;

        if (attr.size < PERF_ATTR_SIZE_VER0 || file->n_events == MAX_EVENTS)
                return -EBADMSG;
        event = PTD_APPEND(file->events, file->n_events);
        if (!event)
                return -ENOMEM;
        memcpy(event, attr.data, PTD_MIN(attr.size, sizeof(*event)));

        while (ptd_bytes_take(&ids, &id, sizeof(id))) {
                ptd_map_entry *entry = ptd_map_ensure(&file->event_by_id, id);

                if (!entry)
                        return -ENOMEM;
                entry->number = file->n_events - 1;
        }
        return 0;
}

static int add_piped_event(ptd_perf_file *file, ptd_bytes body) {
        ptd_bytes peek = body, attr;
        uint32_t type_and_size[2];

        if (!ptd_bytes_take(&peek, type_and_size, sizeof(type_and_size)) ||
            !ptd_bytes_split(&body, type_and_size[1], &attr))
                return -EBADMSG;
        return add_event(file, attr, body);
}

static int add_binary(ptd_perf_file *file, uint16_t misc, ptd_bytes body) {
        const uint8_t *start = body.data;
        ptd_perf_build_id id;
        ptd_perf_binary *binary;

        if (!ptd_bytes_take(&body, &id, sizeof(id)) || !ptd_bytes_string(body))
                return -EBADMSG;
        binary = PTD_APPEND(file->binaries, file->n_binaries);
        if (!binary)
                return -ENOMEM;
        binary->path = ptd_bytes_string(body);
        binary->build_id = start + offsetof(ptd_perf_build_id, bytes);
        binary->build_id_size = sizeof(id.bytes);
        if (misc & PTD_PERF_MISC_BUILD_ID_SIZE)
                binary->build_id_size = PTD_MIN(id.size, sizeof(id.bytes));
        return 0;
}

static const char *feature_string(ptd_bytes content) {
        uint32_t length;

        return ptd_bytes_take(&content, &length, sizeof(length)) ? ptd_bytes_string(content) : NULL;
}

static int add_feature(ptd_perf_file *file, uint64_t feature, ptd_bytes content) {
        struct perf_event_header header;
        ptd_bytes body;
        int r = 0;

        switch (feature) {
        case PTD_PERF_FEATURE_BUILD_ID:
                while (r >= 0 && next_record(&content, &header, &body))
                        r = add_binary(file, header.misc, body);
                break;
        case PTD_PERF_FEATURE_HOSTNAME:
                file->host = feature_string(content);
                break;
        case PTD_PERF_FEATURE_OS_RELEASE:
                file->kernel = feature_string(content);
                break;
        case PTD_PERF_FEATURE_CPUID:
                file->cpuid = feature_string(content);
                break;
        case PTD_PERF_FEATURE_COMMAND_LINE:
                file->controlled = memmem(content.data, content.size, "--control", strlen("--control"));
                break;
        }
        return r;
}

/* A chunk that the end of the file cuts short is kept as far as it goes. */
static int add_chunk(ptd_perf_file *file, ptd_bytes body, ptd_bytes *rest) {
        ptd_perf_auxtrace header;
        ptd_perf_chunk *chunk;

        if (!ptd_bytes_take(&body, &header, sizeof(header)))
                return -EBADMSG;
        chunk = PTD_APPEND(file->chunks, file->n_chunks);
        if (!chunk)
                return -ENOMEM;
        chunk->header = header;
        ptd_bytes_split(rest, PTD_MIN(header.size, rest->size), &chunk->packets);
        return chunk->packets.size == header.size ? 0 : -EBADMSG;
}

/* Events that differ in their sample_id end it with their id. Records that perf made up have id 0. */
static const struct perf_event_attr *event_of(const ptd_perf_file *file, ptd_bytes body) {
        const ptd_map_entry *entry;
        uint64_t id;

        if (!(file->events[0].sample_type & PERF_SAMPLE_IDENTIFIER) || body.size < sizeof(id))
                return file->events;
        memcpy(&id, body.data + body.size - sizeof(id), sizeof(id));
        entry = ptd_map_find(&file->event_by_id, id);
        return file->events + (entry ? entry->number : 0);
}

static bool take_sample_id(const struct perf_event_attr *event, ptd_perf_record *record) {
        static const uint64_t last_to_first[] = {
                PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_CPU,  PERF_SAMPLE_STREAM_ID,
                PERF_SAMPLE_ID,         PERF_SAMPLE_TIME, PERF_SAMPLE_TID,
        };

        PTD_FOREACH(field, last_to_first, PTD_ELEMENTS(last_to_first)) {
                uint64_t value;

                if (!event->sample_id_all || !(event->sample_type & *field))
                        continue;
                if (record->body.size < sizeof(value))
                        return false;
                record->body.size -= sizeof(value);
                memcpy(&value, record->body.data + record->body.size, sizeof(value));

                if (*field == PERF_SAMPLE_CPU)
                        record->cpu = (int32_t) value;
                else if (*field == PERF_SAMPLE_TIME)
                        record->time_ns = value == UINT64_MAX ? 0 : value;
                else if (*field == PERF_SAMPLE_TID) {
                        record->pid = (int32_t) value;
                        record->tid = (int32_t) (value >> 32);
                }
        }
        return true;
}

static int add_kernel_record(ptd_perf_file *file, const struct perf_event_header *header, ptd_bytes body) {
        ptd_perf_record *slot, record = {
                .body = body, .pid = -1, .tid = -1, .cpu = -1, .type = header->type, .misc = header->misc
        };

        if (file->n_events == 0 || !take_sample_id(event_of(file, body), &record))
                return -EBADMSG;
        slot = PTD_APPEND(file->records, file->n_records);
        if (!slot)
                return -ENOMEM;
        *slot = record;
        slot->number = file->n_records;

        /* A loss is written ahead of the next record that fits, but may be stamped after it. */
        if (slot > file->records && slot[-1].type == PERF_RECORD_LOST && slot[-1].cpu == slot->cpu)
                slot[-1].time_ns = PTD_MIN(slot[-1].time_ns, slot->time_ns);
        return 0;
}

/* The second kind is padded, and so states its size. */
static int add_compressed(ptd_perf_file *file, uint32_t type, ptd_bytes body) {
        uint64_t size = body.size;
        ptd_bytes content, *slot;

        if (ptd_blob_present(&file->decompressed) ||
            (type == PTD_PERF_RECORD_COMPRESSED2 && !ptd_bytes_take(&body, &size, sizeof(size))) ||
            !ptd_bytes_split(&body, size, &content))
                return -EBADMSG;
        slot = PTD_APPEND(file->compressed, file->n_compressed);
        if (!slot)
                return -ENOMEM;
        *slot = content;
        return 0;
}

static int add_record(ptd_perf_file *file, ptd_bytes *rest) {
        struct perf_event_header header;
        ptd_bytes body;
        uint64_t feature;
        uint32_t size;

        if (!next_record(rest, &header, &body))
                return -EBADMSG;

        switch (header.type) {
        case PERF_RECORD_MMAP:
        case PERF_RECORD_MMAP2:
        case PERF_RECORD_COMM:
        case PERF_RECORD_FORK:
        case PERF_RECORD_EXIT:
        case PERF_RECORD_LOST:
        case PERF_RECORD_AUX:
        case PERF_RECORD_ITRACE_START:
        case PERF_RECORD_SWITCH:
        case PERF_RECORD_SWITCH_CPU_WIDE:
                return add_kernel_record(file, &header, body);
        case PTD_PERF_RECORD_ATTR:
                return add_piped_event(file, body);
        case PTD_PERF_RECORD_TRACING_DATA:
                return ptd_bytes_take(&body, &size, sizeof(size)) && ptd_bytes_split(rest, size, &body)
                               ? 0
                               : -EBADMSG;
        case PTD_PERF_RECORD_BUILD_ID:
                return add_binary(file, header.misc, body);
        case PTD_PERF_RECORD_AUXTRACE_INFO:
                memcpy(&file->info, body.data, PTD_MIN(body.size, sizeof(file->info)));
                return 0;
        case PTD_PERF_RECORD_AUXTRACE:
                return add_chunk(file, body, rest);
        case PTD_PERF_RECORD_FEATURE:
                return ptd_bytes_take(&body, &feature, sizeof(feature)) ? add_feature(file, feature, body)
                                                                        : -EBADMSG;
        case PTD_PERF_RECORD_COMPRESSED:
        case PTD_PERF_RECORD_COMPRESSED2:
                return add_compressed(file, header.type, body);
        default:
                return 0;
        }
}

/* Damage ends the records, but what came before it is still worth having. */
static int read_records(ptd_perf_file *file, ptd_bytes whole, ptd_bytes records) {
        while (records.size > 0) {
                size_t offset = records.data - whole.data;
                int r = add_record(file, &records);

                if (r == -EBADMSG) {
                        file->damage_offset = offset;
                        break;
                }
                if (r < 0)
                        return r;
        }
        return 0;
}

static int read_events(ptd_perf_file *file, ptd_bytes whole, const ptd_perf_header *header) {
        ptd_bytes entries, attr, ids;
        ptd_perf_section id_section;
        size_t n_ids = 0;

        if (!find_section(whole, header->attrs, &entries))
                return -EBADMSG;
        while (entries.size > 0) {
                int r;

                if (!ptd_bytes_split(&entries, header->attr_size - sizeof(id_section), &attr) ||
                    !ptd_bytes_take(&entries, &id_section, sizeof(id_section)) ||
                    !find_section(whole, id_section, &ids))
                        return -EBADMSG;
                n_ids += ids.size / sizeof(uint64_t);
                r = n_ids <= MAX_EVENT_IDS ? add_event(file, attr, ids) : -EBADMSG;
                if (r < 0)
                        return r;
        }
        return 0;
}

static int read_features(ptd_perf_file *file, ptd_bytes whole, uint64_t present, ptd_bytes table) {
        for (unsigned feature = 0; feature <= PTD_PERF_FEATURE_COMMAND_LINE; feature++) {
                ptd_perf_section section;
                ptd_bytes content;
                int r = -EBADMSG;

                if (!(present >> feature & 1))
                        continue;
                if (ptd_bytes_take(&table, &section, sizeof(section)) &&
                    find_section(whole, section, &content))
                        r = add_feature(file, feature, content);
                if (r == -EBADMSG) {
                        file->damage_offset = table.data - whole.data;
                        break;
                }
                if (r < 0)
                        return r;
        }
        return 0;
}

static int read_sections(ptd_perf_file *file, ptd_bytes whole) {
        ptd_bytes rest = whole, before, records;
        ptd_perf_header header;
        int r;

        if (!ptd_bytes_take(&rest, &header, sizeof(header)))
                return -EBADMSG;
        r = read_events(file, whole, &header);
        if (r < 0)
                return r;

        rest = whole;
        if (!ptd_bytes_split(&rest, header.data.offset, &before))
                return -EBADMSG;
        /* A perf that was killed has written neither the size nor the features. */
        if (header.data.size == 0 || !ptd_bytes_split(&rest, header.data.size, &records)) {
                file->damage_offset = whole.size;
                return read_records(file, whole, rest);
        }
        r = read_features(file, whole, header.features[0], rest);
        return r < 0 ? r : read_records(file, whole, records);
}

/* Only the kernel's records are compressed, and they have times or else come after those that perf made. */
static int read_compressed(ptd_perf_file *file, ptd_bytes whole, ptd_error *err) {
        const ptd_bytes *damaged;
        ptd_bytes records;
        int r = ptd_perf_decompress(file->compressed, file->n_compressed, &file->decompressed, &damaged,
                                    err);

        if (r < 0)
                return r;
        records = (ptd_bytes){ file->decompressed.data, file->decompressed.size };
        while (r >= 0 && records.size > 0)
                r = add_record(file, &records);
        if (r == -ENOMEM)
                return ptd_error_oom(err);
        if (r < 0 || damaged)
                file->damage_offset =
                        (damaged ?: file->compressed + file->n_compressed - 1)->data - whole.data;
        return 0;
}

static int compare_records(const void *left, const void *right) {
        const ptd_perf_record *a = left, *b = right;

        return PTD_COMPARE(a->time_ns, b->time_ns) ?: PTD_COMPARE(a->number, b->number);
}

int ptd_perf_file_parse(ptd_perf_file *file, ptd_bytes bytes, ptd_error *err) {
        struct {
                uint64_t magic, size;
        } start = { 0 };
        ptd_bytes rest = bytes;
        int r;

        ptd_bytes_take(&rest, &start.magic, sizeof(start.magic));
        ptd_bytes_take(&rest, &start.size, sizeof(start.size));
        if (start.magic == bswap_64(PTD_PERF_MAGIC))
                return ptd_error_set(err, -EPROTONOSUPPORT,
                                     "The file comes from a big-endian machine, which has no Intel PT");
        if (start.magic != PTD_PERF_MAGIC)
                return ptd_error_set(err, -EBADMSG,
                                     "This is not a perf.data file; name one that \"perf record\" wrote");

        r = start.size == sizeof(start) ? read_records(file, bytes, rest) : read_sections(file, bytes);
        if (r == -ENOMEM)
                return ptd_error_oom(err);
        if (r < 0)
                return ptd_error_set(err, r, "The file's header is damaged or cut short; copy it again");

        if (file->n_compressed > 0)
                r = read_compressed(file, bytes, err);
        PTD_SORT(file->records, file->n_records, compare_records);
        return r;
}

void ptd_perf_file_clear(ptd_perf_file *file) {
        free(file->events);
        ptd_map_clear(&file->event_by_id);
        free(file->records);
        free(file->chunks);
        free(file->binaries);
        free(file->compressed);
        ptd_blob_clear(&file->decompressed);
        *file = (ptd_perf_file){ 0 };
}

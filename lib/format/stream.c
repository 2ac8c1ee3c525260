#include "lib/format/stream.h"

#include "lib/base/array.h"

int ptd_stream_add_break(ptd_stream *stream, uint64_t offset, const char *cause) {
        PTD_AUTO(ptd_freep) char *copy = strdup(cause);
        ptd_break *added = copy ? PTD_APPEND(stream->breaks, stream->n_breaks) : NULL;

        if (!added)
                return -ENOMEM;

        *added = (ptd_break){ .offset = offset, .cause = PTD_STEAL(copy) };
        return 0;
}

void ptd_stream_clear(ptd_stream *stream) {
        ptd_blob_clear(&stream->packets);
        PTD_FOREACH(place, stream->breaks, stream->n_breaks)
                free(place->cause);
        free(stream->breaks);
        *stream = (ptd_stream){ 0 };
}

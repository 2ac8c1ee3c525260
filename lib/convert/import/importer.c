#include "lib/convert/import/importer.h"

#include <stdarg.h>

#include "lib/base/text.h"
#include "lib/format/packet.h"

/* Hardware that starts again writes the time first, alone or in a PSB's header. */
#define MAX_PACKETS_BEFORE_TSC 16

void ptd_import_warn(const ptd_import_options *options, const char *format, ...) {
        char message[1024];
        va_list arguments;

        if (!options || !options->warn)
                return;
        va_start(arguments, format);
        vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);
        options->warn(message, options->userdata);
}

int ptd_import_add_pause(ptd_bundle *bundle, ptd_pause pause, const char *cause) {
        ptd_pause *added = PTD_APPEND(bundle->pauses, bundle->n_pauses);

        if (!added)
                return -ENOMEM;
        *added = pause;
        added->one_cpu = true;
        return ptd_set_string(&added->cause, cause);
}

uint64_t ptd_import_restart_ns(const ptd_bundle *bundle, ptd_bytes packets, uint64_t offset,
                               uint64_t near_tsc) {
        for (unsigned i = 0; i < MAX_PACKETS_BEFORE_TSC && offset < packets.size; i++) {
                ptd_packet packet = ptd_packet_read(packets.data + offset, packets.data + packets.size);

                if (packet.type == PTD_PACKET_TSC)
                        return ptd_tsc_to_ns(&bundle->conversion,
                                             ptd_tsc_from_packet(packet.payload, near_tsc));
                offset += packet.size;
        }
        return 0;
}

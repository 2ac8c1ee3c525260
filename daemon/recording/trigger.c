#include "daemon/recording/trigger.h"

#include <time.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/recording/process.h"
#include "daemon/recording/snapshot.h"
#include "lib/base/units.h"
#include "lib/control/paths.h"

/* Anyone may send to the trigger socket, so this bounds the time that strangers can cost. */
#define MAX_MESSAGES_PER_SECOND 2000

static ptd_trigger_state *find_state(ptd_recording *recording, ptd_trigger_kind kind, const char *function) {
        PTD_FOREACH(state, recording->triggers, recording->n_triggers)
                if (state->kind == kind && (!function || ptd_streq(state->function, function)))
                        return state;
        return NULL;
}

static int add_state(ptd_recording *recording, ptd_trigger_kind kind, const char *function) {
        ptd_trigger_state *state;

        if (find_state(recording, kind, function))
                return 0;

        state = PTD_APPEND(recording->triggers, recording->n_triggers);
        if (!state)
                return -ENOMEM;

        *state = (ptd_trigger_state){ .kind = kind, .function = function };
        return 0;
}

int ptd_triggers_init(ptd_recording *recording) {
        const ptd_spec *spec = &recording->spec;

        if (spec->on_crash && add_state(recording, PTD_TRIGGER_CRASH, NULL) < 0)
                return -ENOMEM;
        PTD_FOREACH(location, spec->locations, spec->n_locations)
                if (add_state(recording, PTD_TRIGGER_FUNCTION, location->function) < 0)
                        return -ENOMEM;
        return spec->on_program ? add_state(recording, PTD_TRIGGER_PROGRAM, NULL) : 0;
}

/* A trigger that the backlog stops does not count against its rate limit. */
static bool admit(ptd_recording *recording, ptd_trigger_state *state) {
        const ptd_options *options = &recording->spec.options;
        bool backed_up = ptd_snapshots_are_backed_up(recording->manager);

        if (!backed_up && ptd_ratelimit_allows(&state->limit, options->trigger_burst,
                                               options->trigger_interval_ns, ptd_now_ns(CLOCK_MONOTONIC))) {
                state->fired++;
                state->announced = false;
                return true;
        }

        state->suppressed++;
        recording->manager->counters.suppressed_triggers++;
        if (!PTD_EXCHANGE(state->announced, true))
                ptd_log(LOG_NOTICE, "%s: Suppressing %s triggers, which come faster than %s",
                        recording->spec.name, ptd_trigger_kind_name(state->kind),
                        backed_up ? "the disk takes their snapshots" : "the rate limit");
        return false;
}

void ptd_trigger_on_event(ptd_recorder *recorder, const ptd_trigger_record *trigger, void *userdata) {
        ptd_recording *recording = userdata;
        ptd_trigger_state *state =
                find_state(recording, ptd_trigger_classes[trigger->kind].armed_by,
                           trigger->kind == PTD_TRIGGER_FUNCTION ? trigger->reason : NULL);

        if (state && !recording->stopped && admit(recording, state))
                ptd_snapshot_triggered(recording, trigger);
        else
                ptd_recorder_release(recorder);
}

/* The kernel vouches for the pid. The rest of the message is the sender's word. */
static void on_program_trigger(ptd_manager *manager, pid_t pid, char *message) {
        ptd_trigger_record trigger = { .kind = PTD_TRIGGER_PROGRAM, .pid = pid };
        long claimed_tid = strtol(message, &trigger.reason, 10);

        trigger.reason += *trigger.reason == ' ';
        trigger.reason[strnlen(trigger.reason, PTD_TRIGGER_REASON_LIMIT_BYTES)] = '\0';

        PTD_FOREACH_RECORDING(recording, manager) {
                ptd_trigger_state *state = find_state(recording, PTD_TRIGGER_PROGRAM, NULL);

                if (!state || !recording->recorder || recording->paused ||
                    !ptd_recorder_covers(recording->recorder, pid) || !admit(recording, state))
                        continue;

                ptd_recorder_hold(recording->recorder);
                trigger.tid = ptd_process_find_thread(pid, claimed_tid);
                ptd_snapshot_triggered(recording, &trigger);
        }
}

static int on_message(PTD_UNUSED sd_event_source *source, int fd, PTD_UNUSED uint32_t events,
                      void *userdata) {
        char text[32 + PTD_TRIGGER_REASON_LIMIT_BYTES];
        /* With room for the credentials alone, the kernel discards any descriptors that were sent along. */
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
        struct msghdr message = {
                .msg_iov = &(struct iovec){ .iov_base = text, .iov_len = sizeof(text) - 1 },
                .msg_iovlen = 1,
                .msg_control = control,
                .msg_controllen = sizeof(control),
        };
        ssize_t size = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
        const struct cmsghdr *header = size < 0 ? NULL : CMSG_FIRSTHDR(&message);
        struct ucred sender;

        if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_CREDENTIALS)
                return 0;

        memcpy(&sender, CMSG_DATA(header), sizeof(sender));
        text[size] = '\0';
        if (sender.pid > 0)
                on_program_trigger(userdata, sender.pid, text);
        return 0;
}

int ptd_triggers_listen(ptd_manager *manager, int fd) {
        int r;

        r = sd_event_add_io(manager->event, &manager->trigger_source, fd, EPOLLIN, on_message, manager);
        if (r < 0) {
                close(fd);
                return r;
        }

        sd_event_source_set_io_fd_own(manager->trigger_source, true);
        sd_event_source_set_priority(manager->trigger_source, SD_EVENT_PRIORITY_IMPORTANT);
        return sd_event_source_set_ratelimit(manager->trigger_source, PTD_USEC_PER_SEC / 100,
                                             MAX_MESSAGES_PER_SECOND / 100);
}

#include "daemon/capture/host/hotplug.h"

#include <limits.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include "lib/base/text.h"
#include "lib/base/units.h"

#define KERNEL_UEVENT_GROUP 1
#define WORD(a, b, c, d) ((a) << 24 | (b) << 16 | (c) << 8 | (d))

int ptd_hotplug_parse(const char *line, bool *ret_online) {
        const char *online = ptd_skip_prefix(line, "online@/devices/system/cpu/cpu");
        const char *number = online ?: ptd_skip_prefix(line, "offline@/devices/system/cpu/cpu");
        uint64_t cpu;

        if (!number || ptd_parse_u64(number, &cpu) < 0 || cpu > INT_MAX)
                return -1;
        *ret_online = online;
        return (int) cpu;
}

static int on_uevent(PTD_UNUSED sd_event_source *source, int fd, PTD_UNUSED uint32_t events,
                     void *userdata) {
        ptd_hotplug *hotplug = userdata;
        char line[128] = "";
        bool online;
        int cpu;

        if (recv(fd, line, sizeof(line) - 1, 0) < 0)
                return 0;
        cpu = ptd_hotplug_parse(line, &online);
        if (cpu >= 0)
                hotplug->on_change(cpu, online, hotplug->userdata);
        return 0;
}

int ptd_hotplug_watch(ptd_hotplug *hotplug, sd_event *event) {
        /* Other devices must not wake the daemon. */
        static struct sock_filter program[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, WORD('o', 'n', 'l', 'i'), 2, 0),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, WORD('o', 'f', 'f', 'l'), 1, 0),
                BPF_STMT(BPF_RET | BPF_K, 0),
                BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        };
        struct sock_fprog filter = { PTD_ELEMENTS(program), program };
        struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = KERNEL_UEVENT_GROUP };
        PTD_AUTO(ptd_closep)
        int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);
        int r;

        if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) < 0 ||
            bind(fd, (struct sockaddr *) &address, sizeof(address)) < 0)
                return ptd_errno();
        r = sd_event_add_io(event, &hotplug->source, fd, EPOLLIN, on_uevent, hotplug);
        if (r < 0)
                return r;
        (void) PTD_STEAL_FD(fd);
        return sd_event_source_set_io_fd_own(hotplug->source, true);
}

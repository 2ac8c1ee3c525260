/* Where the daemon and its clients find each other. These do not follow --prefix, so that a library and a
 * daemon from different builds still meet. */
#pragma once

#define PTD_INTERFACE "io.ptd.Control"
#define PTD_DEFAULT_SOCKET "/run/ptd/control"
#define PTD_DEFAULT_STATE_DIR "/var/lib/ptd"

/* The link in the state directory that leads to the newest snapshot. */
#define PTD_STORE_LAST "last"
/* What the daemon notes in each bundle. It lets a listing do without descriptions, which can be large. */
#define PTD_STORE_LABEL ".ptd-label.json"
#define PTD_STORE_LABEL_LIMIT_BYTES (64 * PTD_KIB)

/* ptd_trigger() sends to the control socket's path with this appended. Its datagram is the thread's id in
 * decimal, a space and the reason. */
#define PTD_TRIGGER_SOCKET_SUFFIX ".trigger"
#define PTD_TRIGGER_REASON_LIMIT_BYTES 256

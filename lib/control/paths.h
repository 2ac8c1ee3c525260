/* Where the daemon and its clients find each other. These do not follow --prefix, so that a library and a
 * daemon from different builds still meet. */
#pragma once

#define PTD_DEFAULT_SOCKET "/run/ptd/control"
#define PTD_DEFAULT_STATE_DIR "/var/lib/ptd"

/* The link in the state directory that leads to the newest snapshot. */
#define PTD_STORE_LAST "last"

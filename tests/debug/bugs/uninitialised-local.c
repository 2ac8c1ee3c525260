/* A lookup leaves its result alone when it finds nothing, and the caller does not check. */
#include "apart.h"

struct user {
        long id, quota;
};

static struct user users[] = { { 1, 10 }, { 2, 20 } };

APART static long checksum(long seed) {
        volatile long words[12];

        for (int i = 0; i < 12; i++)
                words[i] = seed * 7919 + i;
        return words[3];
}

APART static void find_user(long id, struct user **ret) {
        for (int i = 0; i < 2; i++)
                if (users[i].id == id)
                        *ret = &users[i];
}

APART static long quota_of(long id) {
        struct user *user; /* fault */

        find_user(id, &user); /* fault */
        return user->quota;
}

int main(void) {
        long total = quota_of(2);

        total += checksum(total);
        return (int) (total + quota_of(9));
}

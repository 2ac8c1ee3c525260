/* An error path gives a reference back twice, and a later assertion notices. */
#include <assert.h>

#include "apart.h"

struct buffer {
        long size;
        int references;
};

APART static void send_to(struct buffer *buffer, int peer) {
        buffer->references++;
        if (peer < 0)
                buffer->references -= 2; /* fault */
        else
                buffer->references--;
}

APART static long size_of(const struct buffer *buffer) {
        assert(buffer->references > 0);
        return buffer->size;
}

int main(void) {
        static struct buffer buffer = { 512, 1 };

        send_to(&buffer, 4);
        size_of(&buffer);
        send_to(&buffer, -1);
        return (int) size_of(&buffer);
}

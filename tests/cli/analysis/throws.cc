/* Throws through a destructor, to the one frame of a recursion that is inside a try block.
 * Given an argument, it starts below that frame. */
#include <unistd.h>

#include "probe.h"

namespace shop {

struct Guard {
        KEEP ~Guard() {
                probe();
                NO_TAIL_CALL();
        }
};

KEEP void fail(int code) {
        Guard guard;

        if (sink >= 0)
                throw code;
}

KEEP void nest(int level) {
        if (level == 1) {
                try {
                        nest(level + 1);
                } catch (int) {
                        probe();
                }
        } else if (level < 3) {
                nest(level + 1);
        } else {
                fail(level);
        }
        NO_TAIL_CALL();
}

} // namespace shop

int main(int argc, char **) {
        shop::nest(argc > 1 ? 2 : 0);
        probe();
        _exit(0);
}

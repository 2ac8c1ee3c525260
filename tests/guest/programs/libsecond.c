#include "work.h"

void entry(void);

void entry(void) {
        sink = count_bits(0xdecade);
}

#include "work.h"

void entry(void);

void entry(void) {
        sink = collatz_steps(27);
}

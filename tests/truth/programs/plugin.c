#include "work.h"

void plugin(void);

void plugin(void) {
        work(30);
}

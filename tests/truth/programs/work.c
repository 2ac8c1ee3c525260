#include "work.h"

#ifndef ROUNDS
#define ROUNDS 400
#endif

int main(void) {
        return work(ROUNDS) == 0;
}

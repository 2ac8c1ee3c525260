/* What each kind of relation says about its terms. */
#pragma once

#include "lib/debug/solver/solver.h"

/* bits has what is known of out, a, b and c, and gets what follows. Returns false if the relation cannot
 * hold. */
bool ptd_relation_apply(const ptd_relation *relation, ptd_bits bits[static 4]);

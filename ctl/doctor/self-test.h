/* The last check of `doctor`: records the known program, and looks at what comes out. */
#pragma once

#include "ctl/record/session.h"

/* Whatever the result, finding says what was found. */
int ctl_self_test(ctl_session *session, bool intel_pt, ptd_error *finding);

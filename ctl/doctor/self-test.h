/* The last checks of `doctor`: they record the known program, and look at what comes out. */
#pragma once

#include "ctl/doctor/checklist.h"
#include "ctl/record/session.h"

void ctl_self_test(ctl_checklist *list, ctl_session *session, bool intel_pt, bool catches_crashes);

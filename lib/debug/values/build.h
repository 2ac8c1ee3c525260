/* Makes the model of an excerpt, step by step, with what the kernel and the gaps did between the steps. */
#pragma once

#include "lib/debug/values/model.h"

/* Takes about so many steps. Clear the model on failure too. */
int ptd_model_build(ptd_model *model, const ptd_dump *dump, size_t n_steps, ptd_error *err);

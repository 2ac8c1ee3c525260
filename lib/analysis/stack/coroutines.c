#include "lib/analysis/stack/coroutines.h"

#define MAX_STACKS 256
#define MAX_FRAMES 65536

void ptd_coroutines_clear(ptd_coroutines *coroutines) {
        PTD_FOREACH(parked, coroutines->parked, coroutines->n_parked)
                free(parked->frames);
        free(coroutines->parked);
        *coroutines = (ptd_coroutines){ 0 };
}

void ptd_coroutines_give_up(ptd_coroutines *coroutines) {
        ptd_coroutines_clear(coroutines);
        coroutines->incomplete = true;
}

/* How many inner frames are the same calls from the same places. */
static size_t count_alike(const ptd_parked *parked, const ptd_frame *frames, size_t n_frames) {
        size_t alike = 0;

        for (; alike < parked->n_frames && alike < n_frames; alike++) {
                const ptd_frame *a = &parked->frames[parked->n_frames - 1 - alike];
                const ptd_frame *b = &frames[n_frames - 1 - alike];

                if (a->call.function != b->call.function || a->return_address != b->return_address)
                        break;
        }
        return alike;
}

void ptd_coroutines_park(ptd_coroutines *coroutines, uint64_t resumes_at, const ptd_frame *frames,
                         size_t n_frames) {
        ptd_frame *copy = NULL;
        ptd_parked *slot;

        if (coroutines->incomplete || n_frames == 0)
                return;
        PTD_FOREACH(parked, coroutines->parked, coroutines->n_parked)
                if (parked->resumes_at == resumes_at && parked->n_frames == n_frames &&
                    count_alike(parked, frames, n_frames) == n_frames) {
                        parked->copies++;
                        return;
                }

        if (coroutines->n_parked < MAX_STACKS && coroutines->n_frames + n_frames <= MAX_FRAMES)
                copy = calloc(n_frames, sizeof(*copy));
        slot = copy ? PTD_APPEND(coroutines->parked, coroutines->n_parked) : NULL;
        if (!slot) {
                free(copy);
                ptd_coroutines_give_up(coroutines);
                return;
        }
        *slot = (ptd_parked){ resumes_at, memcpy(copy, frames, n_frames * sizeof(*copy)), n_frames, 1 };
        coroutines->n_frames += n_frames;
}

static ptd_parked *find_first(const ptd_coroutines *coroutines, uint64_t address) {
        PTD_FOREACH(parked, coroutines->parked, coroutines->n_parked)
                if (parked->resumes_at == address)
                        return parked;
        return NULL;
}

bool ptd_coroutines_await(const ptd_coroutines *coroutines, uint64_t address) {
        return find_first(coroutines, address) != NULL;
}

static void take(ptd_coroutines *coroutines, ptd_parked *parked) {
        if (--parked->copies > 0)
                return;
        coroutines->n_frames -= parked->n_frames;
        free(parked->frames);
        *parked = coroutines->parked[--coroutines->n_parked];
}

void ptd_coroutines_resume(ptd_coroutines *coroutines, uint64_t address, ptd_stack *stack) {
        ptd_parked *first = find_first(coroutines, address);
        size_t alike = first->n_frames;
        bool certain = true;

        PTD_FOREACH(other, coroutines->parked, coroutines->n_parked)
                if (other != first && other->resumes_at == address) {
                        size_t count = count_alike(other, first->frames, first->n_frames);

                        alike = PTD_MIN(alike, count);
                        certain = false;
                }

        for (size_t i = first->n_frames - alike; i < first->n_frames; i++) {
                *ptd_stack_push(stack) = first->frames[i];
                if (!first->frames[i].hidden)
                        ptd_stack_enter(stack, PTD_START_RESUMED);
        }
        /* When in doubt, all candidates stay: one too many can hide frames, but never add a wrong one. */
        if (certain)
                take(coroutines, first);
}

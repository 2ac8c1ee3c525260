#include "lib/bundle/state.h"

#include "lib/base/bisect.h"

/* The file is a row of ptd_stack_word. A thread's registers come first, with their numbers as addresses. */

int ptd_thread_state_store(ptd_task_state *state, ptd_blob *stacks, const ptd_stack_image *image) {
        size_t first = stacks->size / sizeof(ptd_stack_word), count = first;
        ptd_stack_word *words =
                reallocarray((void *) stacks->data, first + PTD_REGISTERS + image->n_words, sizeof(*words));

        if (!words)
                return -ENOMEM;
        for (unsigned number = 0; number < PTD_REGISTERS; number++)
                if (ptd_registers_know(&image->registers, number))
                        words[count++] = (ptd_stack_word){ number, image->registers.values[number] };
        for (size_t i = 0; i < image->n_words; i++)
                words[count++] = image->words[i];

        stacks->storage = PTD_BLOB_HEAP;
        stacks->data = (const uint8_t *) words;
        stacks->size = count * sizeof(*words);
        state->first_word = first;
        state->n_words = count - first;
        state->stack_end = image->end;
        return 0;
}

bool ptd_thread_state_image(const ptd_task_state *state, const ptd_blob *stacks, ptd_stack_image *ret) {
        size_t total = stacks->size / sizeof(ptd_stack_word);

        if (state->n_words == 0 || state->first_word > total || state->n_words > total - state->first_word)
                return false;

        *ret = (ptd_stack_image){
                .words = (const ptd_stack_word *) stacks->data + state->first_word,
                .n_words = state->n_words,
                .end = state->stack_end,
        };
        for (; ret->n_words > 0 && ret->words->address < PTD_REGISTERS; ret->words++, ret->n_words--)
                ptd_registers_set(&ret->registers, ret->words->address, ret->words->value);
        return ptd_registers_know(&ret->registers, PTD_REGISTER_IP);
}

bool ptd_stack_image_read(const ptd_stack_image *image, uint64_t address, uint64_t *ret) {
        size_t at = PTD_BISECT(i, 0, image->n_words, image->words[i].address < address);

        if (at == image->n_words || image->words[at].address != address)
                return false;
        *ret = image->words[at].value;
        return true;
}

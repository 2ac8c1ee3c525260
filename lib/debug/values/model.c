#include "lib/debug/values/model.h"

#include "lib/base/bisect.h"

void ptd_model_clear(ptd_model *model) {
        PTD_FOREACH(thread, model->threads, model->threads ? model->dump->debuggee->n_threads : 0) {
                for (size_t i = 0; i < PTD_MODELLED_REGISTERS; i++)
                        free(thread->registers[i].assignments);
                free(thread->steps);
        }
        free(model->threads);
        free(model->deciders);
        free(model->accesses);
        free(model->assumptions);
        free(model->blind_spans);
        ptd_excerpt_clear(&model->excerpt);
        ptd_solver_clear(&model->solver);
        *model = (ptd_model){ 0 };
}

ptd_term ptd_model_register(const ptd_model *model, size_t thread, size_t step, unsigned number) {
        const ptd_register_history *history = &model->threads[thread].registers[number];
        size_t after = PTD_BISECT(i, 0, history->count, history->assignments[i].step <= step);

        return after > 0 ? history->assignments[after - 1].term : PTD_NO_TERM;
}

size_t ptd_model_first_access(const ptd_model *model, size_t step) {
        return PTD_BISECT(i, 0, model->n_accesses, model->accesses[i].step < step);
}

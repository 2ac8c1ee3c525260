#include <fcntl.h>

#include "lib/base/text.h"
#include "lib/bundle/bundle.h"
#include "tests/unit/unit.h"

static const ptd_stack_word words[] = { { 0x7000, 0x401000 }, { 0x7040, 0x7080 } };

static void add_thread(ptd_bundle *bundle, int64_t tid, size_t n_words) {
        ptd_task *task = PTD_APPEND(bundle->processes->tasks, bundle->processes->n_tasks);
        ptd_stack_image image = { .words = words, .n_words = n_words, .end = 0x8000 };

        REQUIRE(task);
        task->tid = tid;
        task->state = (ptd_task_state){ .time_ns = 5, .in_syscall = true, .waits_on = strdup("pipe:[1]") };
        ptd_registers_set(&image.registers, PTD_REGISTER_IP, tid);
        ptd_registers_set(&image.registers, PTD_REGISTER_SP, 0x7000);
        REQUIRE(ptd_thread_state_store(&task->state, &bundle->stacks, &image) == 0);
}

TEST(the_event_and_the_threads_state_survive_writing) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = ptd_bundle_new(), *opened = NULL;
        const ptd_trigger_record event = { .has_fault_address = true,
                                           .sender.name = "sh",
                                           .death.status = 2 };
        const ptd_task_state *state;
        ptd_stack_image image;
        uint64_t value = 0;

        REQUIRE(bundle && PTD_APPEND(bundle->processes, bundle->n_processes));
        bundle->processes->pid = 1;
        add_thread(bundle, 1, 0);
        add_thread(bundle, 2, 2);
        REQUIRE(ptd_trigger_record_copy(&bundle->trigger, &event) == 0);
        REQUIRE(ptd_bundle_write(bundle, AT_FDCWD, unit_path("state"), NULL, NULL) == 0);
        REQUIRE(ptd_bundle_open(unit_path("state"), &opened, NULL) == 0);

        CHECK(opened->trigger.has_fault_address && opened->trigger.death.status == 2);
        CHECK_STRING(opened->trigger.sender.name, "sh");
        state = &opened->processes->tasks[1].state;
        CHECK_STRING(state->waits_on, "pipe:[1]");
        REQUIRE(ptd_thread_state_image(state, &opened->stacks, &image));
        CHECK_EQUAL(image.registers.known, 1 << PTD_REGISTER_IP | 1 << PTD_REGISTER_SP);
        CHECK_EQUAL(image.registers.values[PTD_REGISTER_IP], 2);
        CHECK(image.n_words == 2 && image.end == 0x8000);
        CHECK(ptd_stack_image_read(&image, 0x7040, &value) && value == 0x7080);
        CHECK(!ptd_stack_image_read(&image, 0x7008, &value));
}

TEST(a_state_that_lies_outside_the_file_has_no_image) {
        const ptd_blob stacks = { PTD_BLOB_BORROWED, (const uint8_t *) words, .size = sizeof(words) };
        ptd_stack_image image;

        CHECK(!ptd_thread_state_image(&(ptd_task_state){ .first_word = 1, .n_words = 2 }, &stacks, &image));
        CHECK(!ptd_thread_state_image(&(ptd_task_state){ .first_word = UINT64_MAX, .n_words = 2 }, &stacks,
                                      &image));
}

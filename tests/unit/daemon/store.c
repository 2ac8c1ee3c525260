#include <sys/stat.h>
#include <time.h>

#include "daemon/base/errors.h"
#include "daemon/store/old-code.h"
#include "daemon/store/store.h"
#include "lib/base/text.h"
#include "tests/unit/unit.h"

#define MODULE_BYTES (64 * PTD_KIB)
#define DAY_NS (86400 * PTD_NS_PER_SEC)

#define OPEN_STORE(store)                          \
        PTD_AUTO(ptd_store_close) ptd_store store; \
        REQUIRE(ptd_store_open(&(store), unit_path("store"), NULL) == 0)

typedef struct made {
        const char *name, *recording;
        ptd_save_mode mode;
        uint64_t signature;
        char filling;   /* of its one module */
        uint64_t inode; /* of the file that the module comes from */
        size_t trace_bytes;
        uint64_t keep_free_bytes;
} made;

static int save_made(ptd_store *store, const made *m) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = ptd_bundle_new();
        ptd_process *process = PTD_APPEND(bundle->processes, bundle->n_processes);
        ptd_file *file = PTD_APPEND(bundle->files, bundle->n_files);
        const ptd_save_options options = { .mode = m->mode,
                                           .name = m->name,
                                           .signature = m->signature,
                                           .retention.keep_free_bytes = m->keep_free_bytes };
        ptd_save_result result;
        int r;

        bundle->recording.name = strdup(m->recording ?: "web");
        bundle->trigger.kind = PTD_TRIGGER_CRASH;
        process->pid = 1;
        PTD_APPEND(process->mappings, process->n_mappings)->end = MODULE_BYTES;
        if (m->trace_bytes > 0)
                PTD_APPEND(process->tasks, process->n_tasks)->stream.packets = (ptd_blob){
                        .storage = PTD_BLOB_HEAP, .data = calloc(m->trace_bytes, 1), .size = m->trace_bytes
                };
        file->system_path = strdup("/bin/program");
        file->content = (ptd_blob){ .storage = PTD_BLOB_HEAP,
                                    .data = memset(malloc(MODULE_BYTES), m->filling, MODULE_BYTES),
                                    .size = MODULE_BYTES,
                                    .version.inode = m->inode };
        r = ptd_store_save(store, bundle, &options, &result, NULL);
        ptd_store_entry_clear(&result.entry);
        return r;
}

static int save(ptd_store *store, const char *name, ptd_save_mode mode, char filling) {
        return save_made(store, &(made){ .name = name, .mode = mode, .filling = filling });
}

static void crash(ptd_store *store, const char *name, const char *recording, uint64_t signature) {
        REQUIRE(save_made(store, &(made){ name, recording, PTD_SAVE_PRUNABLE, signature,
                                          .trace_bytes = MODULE_BYTES }) == 0);
}

static uint64_t pool_bytes(const ptd_store *store) {
        PTD_AUTO(ptd_footprint_clear) ptd_footprint footprint = { 0 };

        REQUIRE(ptd_footprint_measure(&footprint, store->fd, PTD_STORE_POOL) == 0);
        return footprint.total_bytes;
}

static uint64_t label_number(const ptd_store *store, const char *name, const char *key) {
        PTD_AUTO(ptd_store_entry_clear) ptd_store_entry entry = { 0 };

        REQUIRE(ptd_store_entry_load(store->fd, name, &entry) == 0);
        return ptd_json_get_u64(entry.label, key, 0);
}

typedef struct names {
        char text[1024];
} names;

static names listed(ptd_store *store) {
        PTD_AUTO(ptd_listing_clear) ptd_listing listing = { 0 };
        names result = { "" };
        size_t used = 0;

        REQUIRE(ptd_store_list(store, true, &listing, NULL) == 0);
        PTD_FOREACH(entry, listing.entries, listing.n_entries)
                used += snprintf(result.text + used, sizeof(result.text) - used, "%s ", entry->name);
        return result;
}

static names last(const ptd_store *store) {
        names result = { "" };

        if (readlinkat(store->fd, "last", result.text, NAME_MAX) < 0)
                result.text[0] = '\0';
        return result;
}

static uint64_t prune(ptd_store *store, ptd_retention retention) {
        ptd_prune_result result = { 0 };

        ptd_store_prune(store, &retention, &result);
        return result.next_ns;
}

TEST(last_follows_saves_and_removals) {
        OPEN_STORE(store);
        char name[NAME_MAX + 1] = "last";

        CHECK_EQUAL(save(&store, "b", PTD_SAVE_KEPT, 1), 0);
        CHECK_EQUAL(save(&store, "a", PTD_SAVE_KEPT, 1), 0);
        CHECK_EQUAL(save(&store, NULL, PTD_SAVE_TEMPORARY, 1), 0);
        CHECK_EQUAL(save(&store, "b", PTD_SAVE_KEPT, 2), -EEXIST);
        CHECK_STRING(listed(&store).text, "b a ");
        CHECK_STRING(last(&store).text, "a");

        CHECK_EQUAL(ptd_store_remove(&store, name, NULL), 0);
        CHECK_STRING(name, "a");
        CHECK_STRING(last(&store).text, "b");
        CHECK_EQUAL(ptd_store_remove(&store, name, NULL), PTD_NO_SUCH_BUNDLE);
}

TEST(a_module_is_stored_once_and_goes_with_its_last_bundle) {
        OPEN_STORE(store);
        PTD_AUTO(ptd_listing_clear) ptd_listing listing = { 0 };

        save(&store, "a", PTD_SAVE_KEPT, 1);
        save(&store, "b", PTD_SAVE_KEPT, 1);
        REQUIRE(ptd_store_list(&store, true, &listing, NULL) == 0 && listing.n_entries == 2);
        CHECK(listing.entries[1].size_bytes > MODULE_BYTES);
        CHECK_EQUAL(listing.size_bytes,
                    listing.entries[0].size_bytes + listing.entries[1].size_bytes - MODULE_BYTES);

        ptd_store_discard(&store, "a");
        CHECK_EQUAL(pool_bytes(&store), MODULE_BYTES);
        ptd_store_discard(&store, "b");
        CHECK_EQUAL(pool_bytes(&store), 0);
}

TEST(pruning_by_size_takes_the_oldest_and_counts_shared_modules_once) {
        OPEN_STORE(store);

        save(&store, "named", PTD_SAVE_KEPT, 1);
        save(&store, "a", PTD_SAVE_PRUNABLE, 2);
        save(&store, "b", PTD_SAVE_PRUNABLE, 3);
        save(&store, "c", PTD_SAVE_PRUNABLE, 3);

        prune(&store, (ptd_retention){ 0 });
        CHECK_STRING(listed(&store).text, "named a b c ");
        prune(&store, (ptd_retention){ .max_size_bytes = MODULE_BYTES * 3 / 2 });
        CHECK_STRING(listed(&store).text, "named b c ");
        prune(&store, (ptd_retention){ .max_size_bytes = 1 });
        CHECK_STRING(listed(&store).text, "named c ");
}

TEST(pruning_by_age_spares_what_a_person_named_or_renamed) {
        OPEN_STORE(store);

        save(&store, "named", PTD_SAVE_KEPT, 1);
        save(&store, "a", PTD_SAVE_PRUNABLE, 1);
        save(&store, "b", PTD_SAVE_PRUNABLE, 1);
        REQUIRE(renameat(store.fd, "a", store.fd, "renamed") == 0);

        CHECK_EQUAL((prune(&store, (ptd_retention){ .max_age_ns = DAY_NS }) / PTD_NS_PER_SEC - time(NULL) +
                     1800) / 3600,
                    24);
        CHECK_STRING(listed(&store).text, "named renamed b ");
        CHECK_EQUAL(prune(&store, (ptd_retention){ .max_age_ns = 1 }), 0);
        CHECK_STRING(listed(&store).text, "named renamed ");
        CHECK_STRING(last(&store).text, "renamed");
}

TEST(a_floor_that_is_out_of_reach_costs_no_bundle) {
        OPEN_STORE(store);

        save(&store, "a", PTD_SAVE_PRUNABLE, 1);
        save(&store, "b", PTD_SAVE_PRUNABLE, 1);
        save(&store, "named", PTD_SAVE_KEPT, 1);
        prune(&store, (ptd_retention){ .keep_free_bytes = INT64_MAX });
        CHECK_EQUAL(
                save_made(&store, &(made){ "c", .mode = PTD_SAVE_PRUNABLE, .keep_free_bytes = INT64_MAX }),
                -ENOSPC);
        CHECK_STRING(listed(&store).text, "a b named ");
}

TEST(a_crash_loop_pays_before_anyone_loses_a_first_or_only_bundle) {
        static const char *const steps[] = {
                "db loop1 api1 api2 loop3 api3 rare loop4 loop5 ",
                "db loop1 api1 api2 api3 rare loop4 loop5 ",
                "db loop1 api1 api2 api3 rare loop5 ",
                "db loop1 api1 api3 rare loop5 ",
                "db api1 api3 rare loop5 ",
                "db api3 rare loop5 ",
                "db api3 loop5 ",
        };
        OPEN_STORE(store);

        crash(&store, "db", "db", 1);
        crash(&store, "loop1", "web", 1);
        crash(&store, "api1", "api", 1);
        crash(&store, "api2", "api", 1);
        crash(&store, "loop2", "web", 1);
        crash(&store, "loop3", "web", 1);
        crash(&store, "api3", "api", 1);
        crash(&store, "rare", "web", 2);
        crash(&store, "loop4", "web", 1);
        crash(&store, "loop5", "web", 1);

        for (size_t i = 0; i < PTD_ELEMENTS(steps); i++) {
                prune(&store, (ptd_retention){ .max_size_bytes = store.index.prunable_bytes - 1 });
                CHECK_STRING(listed(&store).text, steps[i]);
        }
        CHECK_EQUAL(label_number(&store, "loop5", "prunedRepeats"), 4);
        CHECK_EQUAL(label_number(&store, "api3", "prunedRepeats"), 2);

        /* No pruning can meet this limit. */
        prune(&store, (ptd_retention){ .max_size_bytes = 1 });
        CHECK_STRING(listed(&store).text, "db api3 loop5 ");
}

TEST(repeats_are_counted_on_the_newest_of_their_signature_after_a_restart_too) {
        const ptd_label_update three = { .repeats = 3 };
        OPEN_STORE(first);
        OPEN_STORE(store);

        crash(&first, "a", "web", 1);
        crash(&first, "b", "web", 1);
        crash(&first, "c", "web", 2);
        crash(&first, "d", "api", 1);
        ptd_store_count_repeats(&first, "web", 1, &three);
        ptd_store_count_repeats(&store, "web", 1, &three);
        ptd_store_count_repeats(&store, "web", 3, &three);

        for (const char *name = "abcd"; *name; name++)
                CHECK_EQUAL(label_number(&store, (char[]){ *name, '\0' }, "repeats"), *name == 'b' ? 6 : 0);
        prune(&store, (ptd_retention){ .max_age_ns = 1 });
        CHECK_STRING(listed(&store).text, "");
}

TEST(a_label_of_the_first_release_is_read_counted_on_and_pruned) {
        static const char label[] =
                "{\"name\":\"old\",\"keep\":false,\"timeNs\":\"1700000000000000000\",\"recording\":\"web\","
                "\"source\":\"intel-pt\",\"trigger\":\"crash\",\"pid\":7,\"tid\":7,\"signal\":11}";
        OPEN_STORE(store);

        crash(&store, "new", "web", 1);
        REQUIRE(mkdirat(store.fd, "old", 0700) == 0);
        unit_write_file("store/old/trace.json", "{}", 2);
        unit_write_file("store/old/.ptd-label.json", label, strlen(label));

        CHECK_EQUAL(ptd_store_entry_update(store.fd, "old", &(ptd_label_update){ .repeats = 1 }), 0);
        CHECK_EQUAL(label_number(&store, "old", "signal"), 11);
        CHECK_STRING(listed(&store).text, "old new ");
        prune(&store, (ptd_retention){ .max_age_ns = DAY_NS });
        CHECK_STRING(listed(&store).text, "new ");
}

/* If the second save read its module, that would be a second file in the pool. */
TEST(a_version_of_a_file_is_read_once) {
        OPEN_STORE(store);

        save_made(&store, &(made){ "a", .filling = 1, .inode = 7 });
        save_made(&store, &(made){ "b", .filling = 2, .inode = 7 });
        CHECK_EQUAL(pool_bytes(&store), MODULE_BYTES);
        save_made(&store, &(made){ "c", .filling = 1, .inode = 8 });
        CHECK_EQUAL(pool_bytes(&store), MODULE_BYTES);
        save_made(&store, &(made){ "d", .filling = 2, .inode = 9 });
        CHECK_EQUAL(pool_bytes(&store), 2 * MODULE_BYTES);

        REQUIRE(ptd_remove_tree(store.fd, PTD_STORE_POOL) == 0);
        CHECK_EQUAL(save_made(&store, &(made){ "e", .filling = 1, .inode = 7 }), 0);
        CHECK_EQUAL(pool_bytes(&store), MODULE_BYTES);
}

TEST(a_reason_of_any_length_leaves_a_bundle_prunable) {
        OPEN_STORE(store);
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = ptd_bundle_new();
        ptd_save_result result;

        bundle->trigger =
                (ptd_trigger_record){ .kind = PTD_TRIGGER_FUNCTION, .reason = ptd_format("%070000d", 1) };
        REQUIRE(ptd_store_save(&store, bundle, &(ptd_save_options){ PTD_SAVE_PRUNABLE, .name = "a" },
                               &result, NULL) == 0);
        ptd_store_entry_clear(&result.entry);
        prune(&store, (ptd_retention){ .max_age_ns = 1 });
        CHECK_STRING(listed(&store).text, "");
}

TEST(pruning_that_fails_is_tried_again_later) {
        OPEN_STORE(store);

        REQUIRE(rmdir(store.path) == 0 && symlink("nowhere", store.path) == 0);
        CHECK(prune(&store, (ptd_retention){ 0 }) / PTD_NS_PER_SEC > (uint64_t) time(NULL) + 30);
}

TEST(made_up_names_do_not_collide) {
        OPEN_STORE(store);

        for (int i = 0; i < 3; i++)
                CHECK_EQUAL(save(&store, NULL, PTD_SAVE_PRUNABLE, 1), 0);
        CHECK_CONTAINS(last(&store).text, "web-crash-2");
}

TEST(leftovers_are_swept_unless_another_daemon_is_at_work) {
        OPEN_STORE(first);
        ptd_store second;

        save(&first, NULL, PTD_SAVE_TEMPORARY, 1);
        REQUIRE(mkdirat(first.fd, PTD_STAGE_PREFIX "1", 0700) == 0);

        REQUIRE(ptd_store_open(&second, first.path, NULL) == 0);
        CHECK_EQUAL(faccessat(second.fd, PTD_STAGE_PREFIX "1", F_OK, 0), 0);
        ptd_store_close(&first);
        ptd_store_close(&second);

        REQUIRE(ptd_store_open(&first, unit_path("store"), NULL) == 0);
        CHECK_EQUAL(rmdir(unit_path("store")), 0);
}

TEST(only_names_directly_in_the_store_resolve) {
        OPEN_STORE(store);
        PTD_AUTO(ptd_freep) char *inside = ptd_format("%s//run1/", store.path);
        char name[NAME_MAX + 1];

        REQUIRE(symlink("..", unit_path("store/out")) == 0);

        CHECK_EQUAL(ptd_store_resolve(&store, inside, name, NULL), 0);
        CHECK_STRING(name, "run1");
        CHECK_EQUAL(ptd_store_resolve(&store, unit_path("store/out/a"), name, NULL), PTD_OUTSIDE_STORE);
        CHECK_EQUAL(ptd_store_resolve(&store, unit_path("store/../a"), name, NULL), PTD_OUTSIDE_STORE);
        CHECK_EQUAL(ptd_store_resolve(&store, "out/a", name, NULL), PTD_OUTSIDE_STORE);
        CHECK_EQUAL(ptd_store_resolve(&store, "..", name, NULL), -EINVAL);
        CHECK_EQUAL(ptd_store_resolve(&store, PTD_STORE_POOL, name, NULL), -EINVAL);
        CHECK_EQUAL(ptd_store_check_name("last", NULL), -EINVAL);
        CHECK_EQUAL(save(&store, "out", PTD_SAVE_KEPT, 1), -EEXIST);
        CHECK_EQUAL(ptd_store_remove(&store, (char[NAME_MAX + 1]){ "out" }, NULL), PTD_NO_SUCH_BUNDLE);
}

TEST(of_ended_processes_only_the_latest_binaries_stay) {
        static const uint8_t code[100];
        /* The last is the trigger's own. One more file is mapped by nothing. */
        static const uint64_t exits_ns[] = { 20, 10, 30, 0, 60, 5 };
        static const bool stays[] = { true, false, true, true, true, true, false };
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = ptd_bundle_new();

        bundle->trigger = (ptd_trigger_record){ .pid = PTD_ELEMENTS(exits_ns), .time_ns = 50 };
        for (size_t i = 0; i < PTD_ELEMENTS(stays); i++)
                PTD_APPEND(bundle->files, bundle->n_files)->content =
                        (ptd_blob){ .storage = PTD_BLOB_BORROWED, .data = code, .size = sizeof(code) };
        for (size_t i = 0; i < PTD_ELEMENTS(exits_ns); i++) {
                ptd_process *process = PTD_APPEND(bundle->processes, bundle->n_processes);

                process->pid = (int64_t) i + 1;
                PTD_APPEND(process->tasks, process->n_tasks)->exit_ns = exits_ns[i];
                PTD_APPEND(process->mappings, process->n_mappings)->file = i;
        }

        REQUIRE(ptd_limit_old_code(bundle, 2 * sizeof(code) + 1) == 0);
        for (size_t i = 0; i < PTD_ELEMENTS(stays); i++) {
                CHECK(ptd_blob_present(&bundle->files[i].content) == stays[i]);
                CHECK(!bundle->files[i].missing == stays[i]);
        }
}

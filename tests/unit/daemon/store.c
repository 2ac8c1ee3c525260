#include <sys/stat.h>
#include <time.h>

#include "daemon/base/errors.h"
#include "daemon/store/store.h"
#include "lib/base/text.h"
#include "tests/unit/unit.h"

#define MODULE_BYTES (64 * PTD_KIB)
#define DAY_NS (86400 * PTD_NS_PER_SEC)

static ptd_store open_store(void) {
        ptd_store store;

        REQUIRE(ptd_store_open(&store, unit_path("store"), NULL) == 0);
        return store;
}

/* A bundle with one module, which is filled with a byte. */
static int save(const ptd_store *store, const char *name, ptd_save_mode mode, char filling) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = ptd_bundle_new();
        PTD_AUTO(ptd_store_entry_clear) ptd_store_entry entry = { 0 };
        ptd_process *process = PTD_APPEND(bundle->processes, bundle->n_processes);
        ptd_file *file = PTD_APPEND(bundle->files, bundle->n_files);

        bundle->recording.name = strdup("web");
        bundle->trigger.kind = PTD_TRIGGER_CRASH;
        process->pid = 1;
        PTD_APPEND(process->mappings, process->n_mappings)->end = MODULE_BYTES;
        file->system_path = strdup("/bin/program");
        file->content = (ptd_blob){ .storage = PTD_BLOB_HEAP,
                                    .data = memset(malloc(MODULE_BYTES), filling, MODULE_BYTES),
                                    .size = MODULE_BYTES };
        return ptd_store_save(store, bundle, name, mode, &entry, NULL);
}

typedef struct names {
        char text[1024];
} names;

static names listed(const ptd_store *store) {
        PTD_AUTO(ptd_listing_clear) ptd_listing listing = { 0 };
        names result = { "" };
        size_t used = 0;

        REQUIRE(ptd_store_list(store, &listing, NULL) == 0);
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

static uint64_t prune(const ptd_store *store, ptd_retention retention) {
        ptd_prune_result result = { 0 };

        ptd_store_prune(store, &retention, 0, &result);
        return result.next_ns;
}

TEST(last_follows_saves_and_removals) {
        PTD_AUTO(ptd_store_close) ptd_store store = open_store();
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
        PTD_AUTO(ptd_store_close) ptd_store store = open_store();
        PTD_AUTO(ptd_listing_clear) ptd_listing listing = { 0 };

        save(&store, "a", PTD_SAVE_KEPT, 1);
        save(&store, "b", PTD_SAVE_KEPT, 1);
        REQUIRE(ptd_store_list(&store, &listing, NULL) == 0 && listing.n_entries == 2);
        CHECK(listing.entries[1].size_bytes > MODULE_BYTES);
        CHECK_EQUAL(listing.size_bytes,
                    listing.entries[0].size_bytes + listing.entries[1].size_bytes - MODULE_BYTES);

        ptd_store_discard(&store, "a");
        CHECK_EQUAL(ptd_store_measure(store.fd, PTD_STORE_POOL, NULL), MODULE_BYTES);
        ptd_store_discard(&store, "b");
        CHECK_EQUAL(ptd_store_measure(store.fd, PTD_STORE_POOL, NULL), 0);
}

TEST(pruning_by_size_takes_the_oldest_and_counts_shared_modules_once) {
        PTD_AUTO(ptd_store_close) ptd_store store = open_store();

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
        PTD_AUTO(ptd_store_close) ptd_store store = open_store();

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

TEST(the_floor_takes_all_triggered_snapshots_but_the_newest) {
        PTD_AUTO(ptd_store_close) ptd_store store = open_store();

        save(&store, "a", PTD_SAVE_PRUNABLE, 1);
        save(&store, "b", PTD_SAVE_PRUNABLE, 1);
        save(&store, "named", PTD_SAVE_KEPT, 1);
        prune(&store, (ptd_retention){ .keep_free_bytes = INT64_MAX });
        CHECK_STRING(listed(&store).text, "b named ");
}

TEST(a_reason_of_any_length_leaves_a_bundle_prunable) {
        PTD_AUTO(ptd_store_close) ptd_store store = open_store();
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = ptd_bundle_new();
        PTD_AUTO(ptd_store_entry_clear) ptd_store_entry entry = { 0 };

        bundle->trigger =
                (ptd_trigger_record){ .kind = PTD_TRIGGER_FUNCTION, .reason = ptd_format("%070000d", 1) };
        REQUIRE(ptd_store_save(&store, bundle, "a", PTD_SAVE_PRUNABLE, &entry, NULL) == 0);
        prune(&store, (ptd_retention){ .max_age_ns = 1 });
        CHECK_STRING(listed(&store).text, "");
}

TEST(pruning_that_fails_is_tried_again_later) {
        PTD_AUTO(ptd_store_close) ptd_store store = open_store();

        REQUIRE(rmdir(store.path) == 0 && symlink("nowhere", store.path) == 0);
        CHECK(prune(&store, (ptd_retention){ 0 }) / PTD_NS_PER_SEC > (uint64_t) time(NULL) + 30);
}

TEST(made_up_names_do_not_collide) {
        PTD_AUTO(ptd_store_close) ptd_store store = open_store();

        for (int i = 0; i < 3; i++)
                CHECK_EQUAL(save(&store, NULL, PTD_SAVE_PRUNABLE, 1), 0);
        CHECK_CONTAINS(last(&store).text, "web-crash-2");
}

TEST(leftovers_are_swept_unless_another_daemon_is_at_work) {
        ptd_store first = open_store(), second;

        save(&first, NULL, PTD_SAVE_TEMPORARY, 1);
        REQUIRE(mkdirat(first.fd, PTD_STAGE_PREFIX "1", 0700) == 0);

        second = open_store();
        CHECK_EQUAL(faccessat(second.fd, PTD_STAGE_PREFIX "1", F_OK, 0), 0);
        ptd_store_close(&first);
        ptd_store_close(&second);

        first = open_store();
        ptd_store_close(&first);
        CHECK_EQUAL(rmdir(unit_path("store")), 0);
}

TEST(only_names_directly_in_the_store_resolve) {
        PTD_AUTO(ptd_store_close) ptd_store store = open_store();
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
        CHECK_EQUAL(ptd_store_check_name(&store, "last", NULL), -EINVAL);
        CHECK_EQUAL(ptd_store_check_name(&store, "out", NULL), -EEXIST);
        CHECK_EQUAL(ptd_store_remove(&store, (char[NAME_MAX + 1]){ "out" }, NULL), PTD_NO_SUCH_BUNDLE);
}

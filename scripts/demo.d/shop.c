/* shop [BURST]: the demo's service. Three threads price bursts of orders; SIGUSR1 brings the one order
 * that crashes it, and SIGHUP a reload that holds them up. */
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
        N_WORKERS = 3,
        MAX_ITEMS = 8
};

struct order {
        long cents[MAX_ITEMS];
        size_t n_items;
        const char *coupon;
};

struct coupon {
        const char *code;
        long (*apply)(long cents);
};

static long orders_per_burst = 20;
static atomic_bool bad_order_is_due;
static atomic_long takings;

static long full_price(long cents) {
        return cents;
}

static long tenth_off(long cents) {
        return cents - cents / 10;
}

static const struct coupon coupons[] = {
        { "NONE", full_price }, { "TENOFF", tenth_off }, { "EXPIRED", NULL }, /* The bug. */
};

static const struct coupon *find_coupon(const char *code) {
        for (size_t i = 0; i < sizeof(coupons) / sizeof(coupons[0]); i++)
                if (strcmp(coupons[i].code, code) == 0)
                        return &coupons[i];
        return &coupons[0];
}

static long add_up(const struct order *order) {
        long cents = 0;

        for (size_t i = 0; i < order->n_items; i++)
                cents += order->cents[i];
        return cents;
}

static long price_order(const struct order *order) {
        long cents = add_up(order);
        const struct coupon *coupon = find_coupon(order->coupon);

        return coupon->apply(cents);
}

static void receive_order(struct order *order, unsigned *seed) {
        order->n_items = 1 + (size_t) rand_r(seed) % MAX_ITEMS;
        for (size_t i = 0; i < order->n_items; i++)
                order->cents[i] = rand_r(seed) % 10000;

        order->coupon = rand_r(seed) % 4 ? "NONE" : "TENOFF";
        if (atomic_exchange(&bad_order_is_due, false))
                order->coupon = "EXPIRED";
}

static void handle_request(unsigned *seed) {
        struct order order;

        receive_order(&order, seed);
        takings += price_order(&order);
}

static pthread_mutex_t prices_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool reload_is_due;
static long price_list_version;

static long look_up_prices(void) {
        long version;

        pthread_mutex_lock(&prices_lock);
        version = price_list_version;
        pthread_mutex_unlock(&prices_lock);
        return version;
}

static void show_catalog(unsigned *seed) {
        *seed += look_up_prices();
}

static void download_prices(void) {
        usleep(700000);
}

static void reload_prices(void) {
        pthread_mutex_lock(&prices_lock);
        download_prices(); /* The other bug: it needs no lock. */
        price_list_version++;
        pthread_mutex_unlock(&prices_lock);
}

static void *serve(void *unused) {
        unsigned seed = (unsigned) gettid();

        (void) unused;
        pthread_setname_np(pthread_self(), "shop-worker");
        for (;;) {
                for (long i = 0; i < orders_per_burst; i++)
                        handle_request(&seed);
                show_catalog(&seed);
                usleep(20000);
        }
        return NULL;
}

static void on_signal(int number) {
        *(number == SIGHUP ? &reload_is_due : &bad_order_is_due) = true;
}

/* As in most real services, the signal that ends the process comes from here, long after the fault. */
static void report_crash(int number) {
        void *frames[16];

        /* NOLINTBEGIN(bugprone-signal-handler): real ones take this risk too. */
        dprintf(STDERR_FILENO, "shop: crashed, with takings of %ld cents\n", takings);
        backtrace_symbols_fd(frames, backtrace(frames, 16), STDERR_FILENO);
        /* NOLINTEND(bugprone-signal-handler) */
        signal(number, SIG_DFL);
        raise(number);
}

int main(int argc, char **argv) {
        if (argc > 1)
                orders_per_burst = strtol(argv[1], NULL, 10);
        signal(SIGUSR1, on_signal);
        signal(SIGHUP, on_signal);
        signal(SIGSEGV, report_crash);

        for (int i = 0; i < N_WORKERS; i++) {
                pthread_t thread;

                if (pthread_create(&thread, NULL, serve, NULL) != 0) {
                        fputs("Cannot start a worker\n", stderr);
                        return EXIT_FAILURE;
                }
        }
        for (;;) {
                pause();
                if (atomic_exchange(&reload_is_due, false))
                        reload_prices();
        }
}

// report pointer|throw: a service whose worker crashes on its first request, under a crash handler that runs
// for longer than a ring holds.
#include <csignal>
#include <fstream>
#include <map>
#include <string>
#include <thread>

#define KEEP __attribute__((noipa))

struct column {
        int width;
};

static const column *volatile missing;
static volatile long pages;

KEEP static void check_page() {
        pages = pages + 1;
}

static void on_crash(int number) {
        void (*volatile check)() = check_page;

        for (long i = 0; i < 2000000; i++)
                check();
        std::signal(number, SIG_DFL);
        std::raise(number);
}

// Its demangled name begins with "std::".
template <typename T> KEEP std::string label_of(const T *item) {
        return std::string(item->width, '-');
}

KEEP static int width_of(const std::map<std::string, column> &columns, const std::string &name) {
        return columns.at(name).width;
}

KEEP static size_t render(const std::string &way) {
        return (way == "throw" ? width_of({}, "total") : label_of(missing).size()) + 1;
}

int main(int, char **argv) {
        std::signal(SIGSEGV, on_crash);
        std::thread worker([=] {
                std::ofstream("ready").close();
                std::ifstream("gate").get();
                pages = render(argv[1]);
        });
        worker.join();
}

// terminates pure|join|rethrow: has the C++ library end it.
#include <exception>
#include <string>
#include <thread>

#define KEPT_APART __attribute__((noipa))

struct shape {
        shape() {
                describe();
        }
        virtual ~shape() = default;
        virtual void draw() = 0;

        KEPT_APART void describe() {
                draw(); // NOLINT(clang-analyzer-cplusplus.PureVirtualCall)
        }
};

struct circle : shape {
        void draw() override {
        }
};

KEPT_APART static void forget_to_join() {
        const std::thread worker([] {});
}

KEPT_APART static void pass_on() {
        std::rethrow_exception(std::make_exception_ptr(1));
}

// NOLINTNEXTLINE(bugprone-exception-escape)
int main(int, char **argv) {
        const std::string way = argv[1];

        if (way == "pure")
                circle().draw();
        else if (way == "join")
                forget_to_join();
        else
                pass_on();
}

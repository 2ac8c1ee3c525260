// Functions to which GCC gives no linkage name. Each is inlined, and reads at an address of its own.
#define INLINE __attribute__((always_inline))

namespace {
struct shelf {
        INLINE int count() const {
                return *(volatile int *) 0x1010;
        }
};
} // namespace

namespace shop {
INLINE static inline int tax() {
        return *(volatile int *) 0x1020;
}

extern "C" INLINE inline int shop_fee() {
        return *(volatile int *) 0x1050;
}

struct cart {
        int total(int items);
};

int cart::total(int items) {
        auto price = [](int item) INLINE {
                auto discount = []() INLINE { return *(volatile int *) 0x1040; };

                return *(volatile int *) 0x1030 * item + discount();
        };

        return shelf().count() + tax() + price(items) + shop_fee();
}
} // namespace shop

int main(int argc, char **) {
        return shop::cart().total(argc);
}

#include "lib/analysis/names.h"
#include "tests/unit/unit.h"

static void check_demangled(const char *symbol, const char *expected) {
        PTD_AUTO(ptd_freep) char *name = ptd_demangle(symbol, true);

        CHECK_STRING(name, expected);
}

TEST(cxx_and_both_kinds_of_rust_are_demangled) {
        check_demangled("_ZNSt6vectorIiSaIiEE9push_backERKi@@GLIBCXX_3.4",
                        "std::vector<int, std::allocator<int> >::push_back(int const&)");
        check_demangled("_ZN4shop4cart5total17h0123456789abcdefE", "shop::cart::total");
        check_demangled("_RNvNtCs1234_4shop4cart5total", "shop::cart::total");
        check_demangled("f", "f");
        check_demangled("_Znonsense", "_Znonsense");
}

TEST(a_name_matches_as_people_type_it) {
        CHECK(ptd_symbol_matches("memcpy@@GLIBC_2.14", "memcpy"));
        CHECK(ptd_symbol_matches("parse.constprop.0", "parse"));
        CHECK(ptd_symbol_matches("_ZN3toy6methodEi", "toy::method"));
        CHECK(ptd_symbol_matches("_ZN3toy6methodEi", "toy::method(int)"));
        CHECK(!ptd_symbol_matches("parse_all", "parse"));
        CHECK(!ptd_symbol_matches("parse.isra.0.cold", "parse"));
        CHECK(!ptd_symbol_matches("_ZN3toy6methodEi.cold", "toy::method"));
}

TEST(roles_go_by_whole_names) {
        CHECK_EQUAL(ptd_symbol_role("__longjmp_chk@@GLIBC_2.11"), PTD_ROLE_UNWIND);
        CHECK_EQUAL(ptd_symbol_role("__x86_indirect_thunk_rax"), PTD_ROLE_STUB);
        CHECK_EQUAL(ptd_symbol_role("setjmp_count"), PTD_ROLE_PLAIN);
}

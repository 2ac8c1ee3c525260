#include "lib/symbols/names.h"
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

TEST(a_symbol_that_stands_for_terabytes_stays_as_it_is) {
        char symbol[512] = "_Z1f1A1BIS_S_E";

        /* Each parameter is a template whose two arguments are the parameter before. */
        for (const char *digit = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
                sprintf(symbol + strlen(symbol), "S0_IS%c_S%c_E", *digit, *digit);
        check_demangled(symbol, symbol);
        check_demangled("_Z1f1A1BIS_S_ES0_IS1_S1_E", "f(A, B<A, A>, B<B<A, A>, B<A, A> >)");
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

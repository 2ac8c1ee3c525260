#include "lib/analysis/stack/phrase.h"

#include "lib/analysis/stack/runtime.h"
#include "tests/unit/unit.h"

#define STRING "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"

TEST(a_long_name_loses_all_but_the_function_itself) {
        static const char *const names[][2] = {
                { "shop::fail(int)", "shop::fail(int)" },
                { STRING " label_of<column>(column const*)", "label_of<column>(column const*)" },
                { "void put<int>(" STRING " const&)", "put<int>(...)" },
                { "cache<" STRING ">::get<int>() const", "cache<...>::get<int>() const" },
                { "unsigned long hash<" STRING ">()", "hash<...>()" },
                { "bool operator< <" STRING ">(int, int)", "operator< <...>(...)" },
                { "bool std::operator==<" STRING ">(int, int)", "std::operator==<...>(...)" },
                { "load(" STRING ") [clone .isra.0]", "load(...)" },
                { "operator new(unsigned long)", "operator new(unsigned long)" },
                { "(anonymous namespace)::load(" STRING ")", "(anonymous namespace)::load(...)" },
                { "main::{lambda(int)#1}::operator()(int) const",
                  "main::{lambda(int)#1}::operator()(int) const" },
                { "<proxy::Route as core::fmt::Debug>::fmt", "<proxy::Route as core::fmt::Debug>::fmt" },
                { "main.(*server).handle", "main.(*server).handle" },
                { "odd<(", "odd<(" },
        };

        for (size_t i = 0; i < PTD_ELEMENTS(names); i++) {
                ptd_phrase name = ptd_short_name(names[i][0]);

                CHECK_STRING(name.text, names[i][1]);
        }
}

static bool is_runtime(const char *name) {
        return ptd_function_is_runtime(&(ptd_function){ .name = name, .symbol = name, .module = "shop" });
}

TEST(a_function_belongs_to_its_own_scope_and_not_to_that_of_its_types) {
        CHECK(!is_runtime(STRING " label_of<column>(column const*)"));
        CHECK(is_runtime("column* std::copy<column*>(column*, column*)"));
        CHECK(!is_runtime("<proxy::Route as core::fmt::Debug>::fmt"));
        CHECK(is_runtime("<&mut alloc::string::String as proxy::Sink>::put"));
        CHECK(is_runtime("<usize as core::slice::index::SliceIndex<[T]>>::index"));
        CHECK(is_runtime("runtime.mapassign_faststr") && !is_runtime("main.remember"));
        CHECK(is_runtime("sort.Ints") && !is_runtime("sort.isra.0") && !is_runtime("log.constprop.0"));
}

TEST(what_a_static_cxx_library_adds_is_not_the_programs) {
        CHECK(is_runtime("operator new(unsigned long)") && is_runtime("operator delete[](void*)"));
        CHECK(is_runtime("execute_native_thread_routine") &&
              !is_runtime("pool::operator new(unsigned long)"));
}

static bool is_runtime_header(const char *path) {
        return ptd_source_is_runtime(&(ptd_source_line){ .function = "copy", .path = path });
}

TEST(a_librarys_header_is_told_on_any_distribution) {
        CHECK(is_runtime_header("/usr/include/x86_64-linux-gnu/bits/string_fortified.h"));
        CHECK(is_runtime_header("/usr/include/bits/string_fortified.h"));
        CHECK(is_runtime_header("/opt/rh/gcc-toolset-12/root/usr/include/c++/12/new"));
        CHECK(!is_runtime_header("/src/shop/include/bits/flags.h"));
}

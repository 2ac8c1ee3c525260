#include "lib/debug/variables/naming.h"

#include <dwarf.h>
#include <inttypes.h>

/* Made-up types may contain themselves. */
#define MAX_NESTING 24
#define MAX_VISITS 20000
#define MAX_SEARCHED_ELEMENTS 16
#define MAX_INDEX 4096

typedef struct name_search {
        const ptd_variable_scope *scope;
        uint64_t address;
        unsigned size;
        int number;   /* of the register that is sought, or -1 for the address */
        bool indexes; /* a pointer may be taken for the start of an array */
        size_t n_visits;
        ptd_variable_name found;
} name_search;

/* An object in memory, and the way to it. */
typedef struct named_object {
        Dwarf_Die type;
        uint64_t address;
        ptd_phrase name;
        bool pointed_to;   /* the name is that of a pointer to it */
        unsigned pointers; /* that may yet be followed */
        unsigned nesting;
} named_object;

static bool search_object(name_search *s, named_object object);

static ptd_phrase own_name(const named_object *object, bool before_suffix) {
        if (!object->pointed_to)
                return object->name;
        return ptd_phrase_format(before_suffix ? "(*%s)" : "*%s", object->name.text);
}

static uint64_t size_of(Dwarf_Die *type) {
        Dwarf_Word size;

        return dwarf_aggregate_size(type, &size) == 0 ? size : 0;
}

static bool search_members(name_search *s, named_object *object) {
        Dwarf_Die member;

        for (int r = dwarf_child(&object->type, &member); r == 0; r = dwarf_siblingof(&member, &member)) {
                const char *name = ptd_die_name(&member);
                named_object part = *object;
                Dwarf_Attribute attribute;
                Dwarf_Word offset = 0;

                if ((dwarf_tag(&member) != DW_TAG_member && dwarf_tag(&member) != DW_TAG_inheritance) ||
                    dwarf_hasattr(&member, DW_AT_bit_size) || dwarf_hasattr(&member, DW_AT_declaration) ||
                    !ptd_die_type(&member, &part.type) ||
                    (dwarf_attr(&member, DW_AT_data_member_location, &attribute) &&
                     dwarf_formudata(&attribute, &offset) != 0))
                        continue;
                part.address += offset;
                if (name)
                        ptd_phrase_append(&part.name, "%s%s",
                                          PTD_EXCHANGE(part.pointed_to, false) ? "->" : ".", name);
                if (search_object(s, part))
                        return true;
        }
        return false;
}

static bool search_element(name_search *s, named_object first, uint64_t index) {
        first.address += index * size_of(&first.type);
        first.pointed_to = false;
        ptd_phrase_append(&first.name, "[%" PRIu64 "]", index);
        return search_object(s, first);
}

static bool search_array(name_search *s, named_object *object) {
        uint64_t total = size_of(&object->type), size;
        named_object first = *object;
        Dwarf_Die dimension;

        if (!ptd_die_type(&object->type, &first.type) || (size = size_of(&first.type)) == 0 ||
            dwarf_child(&object->type, &dimension) != 0 || dwarf_siblingof(&dimension, &dimension) == 0)
                return false;
        first.name = own_name(object, true);
        if (s->address - object->address < total)
                return search_element(s, first, (s->address - object->address) / size);
        for (uint64_t i = 0; i < PTD_MIN(total / size, MAX_SEARCHED_ELEMENTS); i++)
                if (search_element(s, first, i))
                        return true;
        return false;
}

static bool search_target(name_search *s, named_object pointer, ptd_value value) {
        named_object target = pointer;
        uint64_t size;

        if (pointer.pointers == 0 || value.grade == PTD_UNKNOWN ||
            !ptd_die_type(&pointer.type, &target.type))
                return false;
        target.name = own_name(&pointer, true);
        target.address = value.value;
        target.pointed_to = true;
        target.pointers--;
        size = size_of(&target.type);
        if (s->indexes && size != 0 && (s->address - value.value) / size < MAX_INDEX)
                return search_element(s, target, (s->address - value.value) / size);
        return search_object(s, target);
}

static bool search_object(name_search *s, named_object object) {
        unsigned size;
        ptd_scalar_kind kind = ptd_type_scalar(&object.type, &size);

        if (++s->n_visits > MAX_VISITS || ++object.nesting > MAX_NESTING ||
            (object.pointers == 0 && s->address - object.address >= size_of(&object.type)))
                return false;
        if (kind != PTD_SCALAR_NONE && object.address == s->address && size == s->size) {
                s->found = (ptd_variable_name){ own_name(&object, false), kind, .size = size };
                return true;
        }
        if (kind == PTD_SCALAR_POINTER)
                return search_target(s, object,
                                     ptd_past_memory(s->scope->past, s->scope->thread, s->scope->step,
                                                     object.address, size));
        if (dwarf_tag(&object.type) == DW_TAG_array_type)
                return search_array(s, &object);
        return kind == PTD_SCALAR_NONE && search_members(s, &object);
}

static bool search_variable(name_search *s, Dwarf_Die *variable, unsigned pointers) {
        ptd_variable_place place = ptd_variable_scope_locate(s->scope, variable);
        named_object object = { .address = place.at.value, .pointers = pointers };
        const char *name = ptd_die_name(variable);
        ptd_scalar_kind kind;
        unsigned size;

        if (place.home == PTD_HOME_NONE || !name || !ptd_die_type(variable, &object.type))
                return false;
        object.name = ptd_phrase_format("%s", name);
        kind = ptd_type_scalar(&object.type, &size);

        if (s->number >= 0) {
                if (place.home != PTD_HOME_REGISTER || place.at.value != (unsigned) s->number ||
                    kind == PTD_SCALAR_NONE)
                        return false;
                s->found = (ptd_variable_name){ object.name, kind, .size = size };
                return true;
        }
        if (place.home == PTD_HOME_MEMORY)
                return search_object(s, object);
        return kind == PTD_SCALAR_POINTER &&
               search_target(s, object, ptd_variable_scope_read(s->scope, place, size));
}

static bool opens_scope(const name_search *s, Dwarf_Die *die) {
        int tag = dwarf_tag(die);

        return tag == DW_TAG_namespace ||
               ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine) &&
                dwarf_haspc(die, s->scope->address - s->scope->bias) > 0);
}

/* Inner scopes come first. */
static bool search_scope(name_search *s, Dwarf_Die *parent, unsigned pointers, unsigned nesting) {
        Dwarf_Die die;

        for (int r = dwarf_child(parent, &die); r == 0; r = dwarf_siblingof(&die, &die))
                if (nesting < MAX_NESTING && opens_scope(s, &die) && ++s->n_visits <= MAX_VISITS &&
                    search_scope(s, &die, pointers, nesting + 1))
                        return true;
        for (int r = dwarf_child(parent, &die); r == 0; r = dwarf_siblingof(&die, &die)) {
                int tag = dwarf_tag(&die);

                if ((tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) &&
                    search_variable(s, &die, pointers)) {
                        dwarf_decl_line(&die, &s->found.line);
                        s->found.parameter = pointers == 0 && tag == DW_TAG_formal_parameter;
                        return true;
                }
        }
        return false;
}

static bool search_from(name_search *s, Dwarf_Die root, unsigned pointers) {
        s->n_visits = 0;
        return search_scope(s, &root, pointers, 0);
}

static bool search_all_units(name_search *s) {
        const ptd_image *image = &s->scope->past->model.dump->debuggee->image;
        Dwarf_CU *cu = NULL;
        Dwarf_Die unit;

        if (ptd_image_find(image, s->address) != ptd_image_find(image, s->scope->address))
                return false;
        while (dwarf_get_units(s->scope->dwarf, cu, &cu, NULL, NULL, &unit, NULL) == 0)
                if (unit.addr && search_from(s, unit, 0))
                        return true;
        return false;
}

ptd_variable_name ptd_name_memory(const ptd_variable_scope *scope, uint64_t address, unsigned size) {
        name_search s = { scope, address, size, .number = -1 };

        if (search_from(&s, scope->function, 0)) {
                s.found.local = !ptd_image_find(&scope->past->model.dump->debuggee->image, address);
                return s.found;
        }
        if (search_from(&s, scope->function, 1) || search_from(&s, scope->unit, 0) || search_all_units(&s) ||
            search_from(&s, scope->function, 2) || search_from(&s, scope->unit, 1) ||
            search_from(&s, scope->function, 3))
                return s.found;
        s.indexes = true;
        if (!search_from(&s, scope->function, 1))
                search_from(&s, scope->unit, 1);
        return s.found;
}

ptd_variable_name ptd_name_register(const ptd_variable_scope *scope, unsigned number) {
        name_search s = { scope, .number = (int) number };

        s.found.local = search_from(&s, scope->function, 0);
        return s.found;
}

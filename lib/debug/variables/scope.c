#include "lib/debug/variables/scope.h"

#include <dwarf.h>
#include <inttypes.h>

#include "lib/analysis/stack/runtime.h"
#include "lib/debug/history/frame-rule.h"
#include "lib/symbols/module.h"

#define MAX_OPERANDS 8
/* Larger numbers are mostly addresses, masks or garbage. */
#define MAX_DECIMAL 0xffffffff

bool ptd_variable_scope_open(ptd_variable_scope *scope, uint64_t address) {
        const ptd_debuggee *d = scope->past->model.dump->debuggee;
        ptd_location location;
        ptd_lines *lines;

        ptd_symbols_locate(d->analysis->symbols, d->process, address, 0, &location);
        if (!location.module || ptd_function_is_system(location.function))
                return false;
        lines = ptd_module_lines(location.module);
        if (!lines)
                return false;
        scope->address = address;
        scope->bias = address - location.link_address;
        scope->dwarf = ptd_module_variables(location.module);
        return scope->dwarf &&
               ptd_lines_function(lines, location.link_address, &scope->unit, &scope->function);
}

static ptd_value exact(uint64_t value) {
        return (ptd_value){ value, PTD_PROVEN };
}

static ptd_value sum(ptd_value a, ptd_value b) {
        return (ptd_value){ a.value + b.value, PTD_MIN(a.grade, b.grade) };
}

static ptd_value read_register(const ptd_variable_scope *s, uint64_t number, unsigned size) {
        if (number >= PTD_REGISTER_IP)
                return (ptd_value){ 0 };
        if (!s->unwound)
                return ptd_past_register(s->past, s->thread, s->step, number, 8 * size);
        return (ptd_value){ s->unwound->values[number] & ptd_low_bits(8 * size),
                            ptd_registers_know(s->unwound, number) ? PTD_ASSUMED : PTD_UNKNOWN };
}

ptd_value ptd_variable_scope_read(const ptd_variable_scope *scope, ptd_variable_place place, unsigned size) {
        ptd_value value = { place.at.value & ptd_low_bits(8 * size), place.at.grade };

        if (place.home == PTD_HOME_NONE || place.at.grade == PTD_UNKNOWN)
                return (ptd_value){ 0 };
        if (place.home == PTD_HOME_REGISTER)
                value = read_register(scope, place.at.value, size);
        else if (place.home == PTD_HOME_MEMORY)
                value = ptd_past_memory(scope->past, scope->thread, scope->step, place.at.value, size);
        value.grade = PTD_MIN(value.grade, place.at.grade);
        return value;
}

static bool is_register(const Dwarf_Op *op) {
        return op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31;
}

/* gcc counts from the canonical frame address, and clang and Go from a register. */
static ptd_value frame_base(const ptd_variable_scope *s) {
        const ptd_debuggee *d = s->past->model.dump->debuggee;
        Dwarf_Die function = s->function;
        Dwarf_Attribute attribute;
        ptd_frame_rule rule;
        Dwarf_Op *ops;
        size_t n_ops;

        if (!dwarf_attr(&function, DW_AT_frame_base, &attribute) ||
            dwarf_getlocation(&attribute, &ops, &n_ops) != 0 || n_ops != 1)
                return (ptd_value){ 0 };
        if (is_register(ops))
                return read_register(s, ops->atom - DW_OP_reg0, 8);
        ptd_frame_rule_at(d->analysis->symbols, d->process, s->address, &rule);
        if (ops->atom != DW_OP_call_frame_cfa || rule.indirect)
                return (ptd_value){ 0 };
        return sum(read_register(s, rule.base, 8), exact(rule.offset));
}

static ptd_value entry_value(const ptd_variable_scope *s, Dwarf_Attribute *attribute, const Dwarf_Op *op) {
        Dwarf_Attribute inner;
        Dwarf_Op *ops;
        size_t n_ops;

        if (s->entry_step == SIZE_MAX || dwarf_getlocation_attr(attribute, op, &inner) != 0 ||
            dwarf_getlocation(&inner, &ops, &n_ops) != 0 || n_ops != 1 || !is_register(ops) ||
            ops->atom - DW_OP_reg0 >= PTD_REGISTER_IP)
                return (ptd_value){ 0 };
        return ptd_past_register(s->past, s->thread, s->entry_step, ops->atom - DW_OP_reg0, 64);
}

/* What an operation without operands pushes. Unknown for all other operations. */
static ptd_value leaf(const ptd_variable_scope *s, Dwarf_Attribute *attribute, const Dwarf_Op *op) {
        Dwarf_Attribute indexed;
        Dwarf_Addr address;

        switch (op->atom) {
        case DW_OP_lit0 ... DW_OP_lit31:
                return exact(op->atom - DW_OP_lit0);
        case DW_OP_const1u ... DW_OP_consts:
                return exact(op->number);
        case DW_OP_addr:
                return exact(op->number + s->bias);
        case DW_OP_addrx:
                return dwarf_getlocation_attr(attribute, op, &indexed) == 0 &&
                                       dwarf_formaddr(&indexed, &address) == 0
                               ? exact(address + s->bias)
                               : (ptd_value){ 0 };
        case DW_OP_breg0 ... DW_OP_breg31:
                return sum(read_register(s, op->atom - DW_OP_breg0, 8), exact(op->number));
        case DW_OP_fbreg:
                return sum(frame_base(s), exact(op->number));
        case DW_OP_entry_value:
        case DW_OP_GNU_entry_value:
                return entry_value(s, attribute, op);
        default:
                return (ptd_value){ 0 };
        }
}

/* libdw has no evaluator. These are the operations that compilers use for whole variables. */
static ptd_variable_place evaluate(const ptd_variable_scope *s, Dwarf_Attribute *attribute,
                                   const Dwarf_Op *ops, size_t n_ops) {
        ptd_value stack[MAX_OPERANDS + 1] = { 0 }, *top = stack;

        if (n_ops == 1 && is_register(ops))
                return (ptd_variable_place){ PTD_HOME_REGISTER, exact(ops->atom - DW_OP_reg0) };

        PTD_FOREACH(op, ops, n_ops) {
                if (op->atom == DW_OP_stack_value && op == ops + n_ops - 1)
                        return (ptd_variable_place){ PTD_HOME_VALUE, *top };
                if (op->atom == DW_OP_plus_uconst) {
                        top->value += op->number;
                } else if (op->atom == DW_OP_deref) {
                        *top = ptd_variable_scope_read(s, (ptd_variable_place){ PTD_HOME_MEMORY, *top }, 8);
                } else if ((op->atom == DW_OP_plus || op->atom == DW_OP_minus) && top > stack) {
                        top->value = op->atom == DW_OP_minus ? -top->value : top->value;
                        top--;
                        *top = sum(top[0], top[1]);
                } else if (top < stack + MAX_OPERANDS) {
                        *++top = leaf(s, attribute, op);
                } else
                        top = stack;
                if (top->grade == PTD_UNKNOWN)
                        break;
        }
        return (ptd_variable_place){ top->grade == PTD_UNKNOWN ? PTD_HOME_NONE : PTD_HOME_MEMORY, *top };
}

ptd_variable_place ptd_variable_scope_locate(const ptd_variable_scope *scope, Dwarf_Die *variable) {
        Dwarf_Attribute attribute;
        Dwarf_Op *ops;
        size_t n_ops;

        if (!dwarf_attr(variable, DW_AT_location, &attribute) ||
            dwarf_getlocation_addr(&attribute, scope->address - scope->bias, &ops, &n_ops, 1) != 1)
                return (ptd_variable_place){ 0 };
        return evaluate(scope, &attribute, ops, n_ops);
}

const char *ptd_die_name(Dwarf_Die *die) {
        Dwarf_Attribute attribute;

        return dwarf_formstring(dwarf_attr_integrate(die, DW_AT_name, &attribute));
}

bool ptd_die_type(Dwarf_Die *die, Dwarf_Die *ret) {
        Dwarf_Attribute attribute;

        return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), ret) &&
               dwarf_peel_type(ret, ret) == 0;
}

ptd_scalar_kind ptd_type_scalar(Dwarf_Die *type, unsigned *ret_size) {
        int tag = dwarf_tag(type), size = dwarf_bytesize(type);
        Dwarf_Word encoding = tag == DW_TAG_enumeration_type ? DW_ATE_unsigned : 0;
        Dwarf_Attribute attribute;

        *ret_size = sizeof(uint64_t);
        if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
            tag == DW_TAG_rvalue_reference_type)
                return PTD_SCALAR_POINTER;
        if (size <= 0 || size > (int) sizeof(uint64_t))
                return PTD_SCALAR_NONE;

        *ret_size = size;
        dwarf_formudata(dwarf_attr(type, DW_AT_encoding, &attribute), &encoding);
        if (encoding == DW_ATE_signed || encoding == DW_ATE_signed_char)
                return PTD_SCALAR_SIGNED;
        return encoding == DW_ATE_unsigned || encoding == DW_ATE_unsigned_char || encoding == DW_ATE_boolean
                       ? PTD_SCALAR_UNSIGNED
                       : PTD_SCALAR_NONE;
}

ptd_shown_value ptd_show_value(ptd_value value, ptd_scalar_kind kind, unsigned size) {
        ptd_shown_value shown = { .proven = value.grade == PTD_PROVEN };
        int64_t number = ptd_sign_extend(value.value, 8 * size);

        if (value.grade == PTD_UNKNOWN)
                return shown;
        if (kind == PTD_SCALAR_POINTER && value.value == 0)
                strcpy(shown.text, "null");
        else if (kind == PTD_SCALAR_SIGNED && number < 0 && number >= -(int64_t) MAX_DECIMAL)
                snprintf(shown.text, sizeof(shown.text), "%" PRId64, number);
        else if (kind == PTD_SCALAR_POINTER || value.value > MAX_DECIMAL)
                snprintf(shown.text, sizeof(shown.text), "0x%" PRIx64, value.value);
        else
                snprintf(shown.text, sizeof(shown.text), "%" PRIu64, value.value);
        return shown;
}

#include "lib/analysis/stack/phrase.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>

#include "lib/base/text.h"

ptd_phrase ptd_phrase_format(const char *format, ...) {
        ptd_phrase phrase;
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(phrase.text, sizeof(phrase.text), format, arguments);
        va_end(arguments);
        return phrase;
}

void ptd_phrase_append(ptd_phrase *phrase, const char *format, ...) {
        size_t used = strlen(phrase->text);
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(phrase->text + used, sizeof(phrase->text) - used, format, arguments);
        va_end(arguments);
}

ptd_phrase ptd_signal_phrase(uint64_t signal) {
        const char *name = signal < NSIG ? sigabbrev_np(signal) : NULL;

        return name ? ptd_phrase_format("SIG%s", name) : ptd_phrase_format("signal %" PRIu64, signal);
}

/* The length of what is read as one character: brackets in an operator's name open and close nothing. */
static size_t token_length(const char *text) {
        static const char *const operators[] = { "<=>", "<<", ">>", "->", "()", "<", ">", "" };
        const char *rest = ptd_skip_prefix(text, "operator");
        size_t i = 0;

        if (!rest)
                return ptd_skip_prefix(text, "->") ? 2 : 1;
        while (!ptd_skip_prefix(rest, operators[i]))
                i++;
        rest += strlen(operators[i]);
        return rest + (*rest == ' ') - text;
}

/* The end of the token or of the whole bracket that starts here. */
static const char *skip_group(const char *text) {
        size_t depth = 0;

        do {
                size_t length = token_length(text);

                if (length == 1 && strchr("<({[", *text))
                        depth++;
                else if (length == 1 && depth > 0 && strchr(">)}]", *text))
                        depth--;
                text += length;
        } while (*text && depth > 0);
        return text;
}

const char *ptd_name_without_return_type(const char *name) {
        const char *start = name;

        if (!strchr(name, ' '))
                return name;
        for (const char *at = name, *end; *at; at = end) {
                end = skip_group(at);
                if (*at == ' ')
                        start = end;
                /* The first parameter list follows the name. */
                else if (*at == '(' && at > start && at[-1] != ':')
                        return start;
        }
        return name;
}

enum {
        DROP_PARAMETERS = 1,
        DROP_SCOPE_ARGUMENTS,
        DROP_OWN_ARGUMENTS,
};

/* What stands for a bracket at this level of shortening, or NULL if it is kept. Some brackets are names:
 * Rust's
 * "<T as Trait>", "(anonymous namespace)" and Go's "(*T)". */
static const char *stand_in(const char *name, const char *at, const char *end, int level) {
        if (at == name || at[-1] == '.' || (at[-1] == ':' && (*at == '(' || ptd_skip_prefix(at, "<impl "))))
                return NULL;
        if (level >= DROP_PARAMETERS && ptd_skip_prefix(at + (*at == ' '), "[clone "))
                return "";
        if (*at == '(' && end - at > 2 && level >= DROP_PARAMETERS)
                return "(...)";
        if (*at == '<' && level >= (*end == ':' ? DROP_SCOPE_ARGUMENTS : DROP_OWN_ARGUMENTS))
                return "<...>";
        return NULL;
}

/* Returns the whole length. Of a name that does not fit, the phrase gets the end. */
static size_t shorten(const char *name, int level, ptd_phrase *ret) {
        size_t total = 0, used = 0;

        for (const char *at = name, *end; *at; at = end) {
                const char *text = stand_in(name, at, end = skip_group(at), level);
                size_t length = text ? strlen(text) : (size_t) (end - at);

                total += length;
                if (length >= sizeof(ret->text) - used)
                        used = 0;
                length = PTD_MIN(length, sizeof(ret->text) - 1);
                memcpy(ret->text + used, text ?: at, length);
                used += length;
        }
        ret->text[used] = '\0';
        return total;
}

ptd_phrase ptd_short_name(const char *name) {
        ptd_phrase phrase;

        name = ptd_name_without_return_type(name);
        for (int level = 0;
             shorten(name, level, &phrase) > PTD_SHORT_NAME_WIDTH && level < DROP_OWN_ARGUMENTS;)
                level++;
        return phrase;
}

/* The log of a real execution: 32-bit words, each the number of an instruction that ran, between records.
 * The Valgrind tool includes this too, so it may not need the C library. */
#pragma once

#include <stdint.h>

/* A word from here up starts a record, and is its type. */
#define LOG_FIRST_RECORD 0xffffff00U

enum {
        /* Gives the next number to the instruction whose bytes are the payload, at address values[0].
         * Without bytes, it stands for an instruction that was due but did not run. */
        LOG_DEFINE = LOG_FIRST_RECORD,
        LOG_THREAD,  /* what follows is about process values[0], thread values[1] */
        LOG_NAME,    /* the payload */
        LOG_MAP,     /* code from values[0] to values[1], at offset values[2] of the file in the payload */
        LOG_CONTENT, /* of the file just mapped; without this record, the file is read from its path */
        LOG_EXEC,
        LOG_SLEEP, /* for values[0] nanoseconds */
        LOG_CRASH, /* by signal values[0], at address values[1] */
        LOG_EXIT,
        LOG_TRUE_IDS, /* the threads keep their ids, which a core dump has too */
        LOG_MEET,     /* no thread goes on before all have come this far */
};

/* The payload follows, padded to whole words. A string's includes the NUL. */
typedef struct __attribute__((packed)) log_record {
        uint32_t type;
        uint32_t payload_size;
        uint64_t values[3];
} log_record;

#define LOG_WORDS(size) (((size) + 3) / 4)
#define LOG_MAX_INSTRUCTION_SIZE 15
#define LOG_ANONYMOUS "//anon"

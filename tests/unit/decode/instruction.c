#include "lib/decode/flow/instruction.h"

#include "tests/unit/decode/made.h"

/* From 2.2 on, libipt reads on to the next branch that needs the trace. */
static int read_bytes(uint8_t *buffer, size_t size, PTD_UNUSED const struct pt_asid *asid, uint64_t address,
                      void *code) {
        if (address > 0)
                return -pte_nomap;
        memcpy(buffer, code, size);
        return (int) size;
}

static bool libipt_agrees(struct pt_insn_decoder *decoder, const ptd_insn *ours) {
        static const enum pt_insn_class classes[] = {
                [PTD_TRANSFER_NONE] = ptic_other,
                [PTD_TRANSFER_JUMP] = ptic_jump,
                [PTD_TRANSFER_CALL] = ptic_call,
                [PTD_TRANSFER_BRANCH] = ptic_cond_jump,
                [PTD_TRANSFER_RETURN] = ptic_return,
                [PTD_TRANSFER_INDIRECT_JUMP] = ptic_jump,
                [PTD_TRANSFER_INDIRECT_CALL] = ptic_call,
                [PTD_TRANSFER_FAR_CALL] = ptic_far_call,
                [PTD_TRANSFER_FAR_RETURN] = ptic_far_return,
                [PTD_TRANSFER_FAR_JUMP] = ptic_far_jump,
        };
        struct pt_insn insn = {};
        struct pt_event event;
        int status = pt_insn_sync_set(decoder, 0);

        while (status > 0 && (status & pts_event_pending))
                status = pt_insn_event(decoder, &event, sizeof(event));
        pt_insn_next(decoder, &insn, sizeof(insn));
        return insn.size == ours->length &&
               (insn.iclass == ptic_ptwrite ? ptic_other : insn.iclass) == classes[ours->transfer];
}

static void fill_randomly(uint8_t *code, size_t size, uint64_t *seed) {
        static const uint8_t leads[] = { 0x0f, 0x0f, 0x0f, 0x66, 0xf2, 0xf3, 0x48,
                                         0x41, 0x67, 0xc4, 0xc5, 0x62, 0x38, 0xd5 };

        for (size_t i = 0, n_leads = unit_random(seed) % 4; i < size; i++)
                code[i] = i < n_leads ? leads[unit_random(seed) % sizeof(leads)] : unit_random(seed);
}

TEST(reads_what_libipt_reads) {
        PTD_AUTO(ptd_blob_clear) ptd_blob packets = made_blob("psb mode:64 fup:0 psbend");
        struct pt_config config = {
                .size = sizeof(config),
                .begin = (uint8_t *) packets.data,
                .end = (uint8_t *) packets.data + packets.size,
        };
        struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
        uint64_t seed = 1, known = 0, different = 0;
        uint8_t code[32];

        REQUIRE(decoder);
        pt_image_set_callback(pt_insn_get_image(decoder), read_bytes, code);
        for (unsigned i = 0; i < 300000; i++) {
                ptd_insn ours;

                fill_randomly(code, sizeof(code), &seed);
                if (!ptd_insn_read(code, sizeof(code), &ours))
                        continue;
                known++;
                REQUIRE(ptd_insn_replace_new(code, sizeof(code)));
                if (!libipt_agrees(decoder, &ours) && different++ < 20)
                        printf("differs: %02x %02x %02x %02x %02x %02x\n", code[0], code[1], code[2],
                               code[3], code[4], code[5]);
        }
        CHECK(known > 100000);
        CHECK_EQUAL(different, 0);
        pt_insn_free_decoder(decoder);
}

TEST(reads_offsets_and_stays_within_the_code) {
        ptd_insn instruction;

        CHECK(ptd_insn_read((const uint8_t *) "\x0f\x85\xf0\xff\xff\xff", 6, &instruction));
        CHECK_EQUAL(instruction.displacement, -16);
        CHECK(!ptd_insn_read((const uint8_t *) "\x0f\x85\xf0\xff\xff", 5, &instruction));
}

#define ENCODING(bytes, transfer) \
        { bytes, sizeof(bytes) - 1, PTD_TRANSFER_##transfer }

/* LLVM 22 reads each of these as one instruction. */
TEST(reads_encodings_that_are_newer_than_the_libraries) {
        static const struct {
                char bytes[16];
                unsigned length, transfer;
        } known[] = {
                ENCODING("\xd5\x18\x89\xc0", NONE),                             /* mov %rax, %r16 */
                ENCODING("\xd5\x18\xb8\x01\x02\x03\x04\x05\x06\x07\x08", NONE), /* movabs */
                ENCODING("\x66\xd5\x10\x81\xc0\x34\x12", NONE),                 /* add $0x1234, %r16w */
                ENCODING("\xd5\xc8\xaf\x44\x24\x08", NONE),                     /* imul 8(%rsp), %r16 */
                ENCODING("\xd5\x18\x50", NONE),                                 /* pushp %r16 */
                ENCODING("\xd5\x10\xff\xd0", INDIRECT_CALL),
                ENCODING("\xd5\x10\xff\x60\x08", INDIRECT_JUMP),
                ENCODING("\xd5\x00\xa1\x01\x02\x03\x04\x05\x06\x07\x08", INDIRECT_JUMP), /* jmpabs */
                ENCODING("\x62\xf4\xfc\x10\x01\xd8", NONE), /* add %rbx, %rax, %r16 */
                ENCODING("\x62\xf4\xfc\x10\x81\xc0\x01\x02\x03\x04", NONE),
                ENCODING("\x62\xf4\x7d\x10\x81\xc0\x01\x02", NONE),
                ENCODING("\x62\xf4\x84\x04\xf6\xc0\x01", NONE),         /* ctest */
                ENCODING("\x62\xf4\x64\x18\xff\xf0", NONE),             /* push2 */
                ENCODING("\x62\xf5\x7c\x48\x58\x40\x01", NONE),         /* vaddph */
                ENCODING("\xc4\xe7\x7b\xf8\xc0\x01\x02\x03\x04", NONE), /* urdmsr */
                ENCODING("\xf3\x0f\x01\xca", FAR_RETURN),               /* eretu */
        };

        PTD_FOREACH(one, known, PTD_ELEMENTS(known)) {
                PTD_AUTO(ptd_bundle_freep)
                ptd_bundle *bundle = made_thread_bundle(one->transfer ? "sync:1000 pge:2000 tip:100b pgd"
                                                                      : "sync:1000 pge:2000 pgd");
                uint8_t code[32] = {};
                char expected[32];
                ptd_insn insn;

                memcpy(mempcpy(code, one->bytes, one->length), (uint8_t[]){ 0x0f, 0x05 }, 2);
                REQUIRE(ptd_insn_read(code, sizeof(code), &insn));
                CHECK_EQUAL(insn.length, one->length);
                CHECK_EQUAL(insn.transfer, one->transfer);
                CHECK(!ptd_insn_read(code, one->length - 1, &insn));

                made_mapping(bundle, bundle->processes, 0x2000, code, sizeof(code));
                snprintf(expected, sizeof(expected), "2000 %x off",
                         one->transfer ? 0x100b : 0x2000 + one->length);
                CHECK_STRING(made_timeline(bundle, 10), expected);
        }
}

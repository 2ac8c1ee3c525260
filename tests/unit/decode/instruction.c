#include "lib/decode/flow/instruction.h"

#include "tests/unit/decode/made.h"

static int read_bytes(uint8_t *buffer, size_t size, PTD_UNUSED const struct pt_asid *asid, uint64_t address,
                      void *code) {
        memcpy(buffer, (uint8_t *) code + address, size);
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
                                         0x41, 0x67, 0xc4, 0xc5, 0x62, 0x38 };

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

#include "model/format.h"

#include <string.h>
#include <xxhash.h>

#include "base/protobuf_unpack.h"

#define MAGIC "NTCMODEL"

typedef struct [[gnu::packed]] {
    [[gnu::nonstring]] char magic[sizeof(MAGIC) - 1];
    uint32_t version;
    uint64_t checksum;
} model_header_t;

/* Memory limit for unpacking. Empty messages expand 64-fold; those of a trained model at most 8-fold. */
enum {
    UNPACK_LIMIT_PER_BYTE = 10,
    UNPACK_LIMIT_BASE = 4 << 20
};

GBytes *model_format_pack(const Ntc__Model *message)
{
    size_t size = ntc__model__get_packed_size(message);
    uint8_t *file = g_malloc(sizeof(model_header_t) + size);
    ntc__model__pack(message, file + sizeof(model_header_t));
    model_header_t header = { MAGIC, GUINT32_TO_LE(MODEL_FORMAT_VERSION),
                              GUINT64_TO_LE(XXH3_64bits(file + sizeof(model_header_t), size)) };
    memcpy(file, &header, sizeof(header));
    return g_bytes_new_take(file, sizeof(model_header_t) + size);
}

int model_format_unpack(GBytes *file, Ntc__Model **message, uint64_t *checksum, ntc_error_t *err)
{
    size_t size;
    const uint8_t *data = g_bytes_get_data(file, &size);
    model_header_t header;
    if (size < sizeof(header.magic) || memcmp(data, MAGIC, sizeof(header.magic)) != 0)
        return ntc_fail(err, NTC_EINPUT, "not an ntcd model; make one with ntc-train or ntcctl model export");
    if (size < sizeof(header))
        return ntc_fail(err, NTC_EINPUT, "the model is corrupt (truncated header); copy or train it again");
    if (size > MODEL_MAX_BYTES)
        return ntc_fail(err, NTC_ELIMIT, "the model is larger than the limit of %d MiB",
                        MODEL_MAX_BYTES >> 20);
    memcpy(&header, data, sizeof(header));
    data += sizeof(header);
    size -= sizeof(header);

    uint32_t version = GUINT32_FROM_LE(header.version);
    if (version > MODEL_FORMAT_VERSION)
        return ntc_fail(err, NTC_EINPUT,
                        "the model has format version %u, newer than this release's %d; upgrade ntcd",
                        version, MODEL_FORMAT_VERSION);
    *checksum = XXH3_64bits(data, size);
    if (version == 0 || *checksum != GUINT64_FROM_LE(header.checksum))
        return ntc_fail(err, NTC_EINPUT, "the model is corrupt (checksum mismatch); copy or train it again");

    *message = protobuf_unpack_limited(&ntc__model__descriptor, data, size,
                                       UNPACK_LIMIT_BASE + UNPACK_LIMIT_PER_BYTE * size);
    if (!*message)
        return ntc_fail(err, NTC_EINPUT,
                        "the model is corrupt (invalid protobuf body); copy or train it again");
    return NTC_OK;
}

void model_format_free(Ntc__Model *message)
{
    if (message)
        ntc__model__free_unpacked(message, nullptr);
}

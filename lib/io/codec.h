/* A common interface to the decompression libraries, for stream.c. They are called directly because they
 * verify checksums and return the data before a truncation; libarchive's gzip filter does neither. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    CODEC_MAGIC_MAX = 6
};

/** decompress() advances `in` and `out` by the bytes consumed and produced. */
typedef struct {
    const uint8_t *in;
    uint8_t *out;
    size_t in_remaining, out_remaining;
} codec_io_t;

typedef enum {
    CODEC_CONTINUE,
    CODEC_END,
    CODEC_CORRUPT
} codec_result_t;

/** A decoder state covers one member; a file may contain several concatenated members. */
typedef struct {
    const char *name, *magic;
    size_t magic_size;
    void *(*create_decoder)(void); /* nullptr: unsupported, detected only for the error message. */
    codec_result_t (*decompress)(void *state, codec_io_t *io);
    void (*free_decoder)(void *state);
} codec_t;

/** Returns the codec whose magic number is a prefix of `header`, or nullptr. */
const codec_t *codec_find(const uint8_t *header, size_t size);

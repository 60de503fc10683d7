#include "io/codec.h"

#define ZLIB_CONST
#include <bzlib.h>
#include <glib.h>
#include <lzma.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

static codec_result_t advance_buffers(codec_io_t *io, size_t in_remaining, size_t out_remaining,
                                      gboolean can_continue, gboolean at_end)
{
    io->in += io->in_remaining - in_remaining;
    io->out += io->out_remaining - out_remaining;
    io->in_remaining = in_remaining;
    io->out_remaining = out_remaining;
    if (at_end)
        return CODEC_END;
    return can_continue ? CODEC_CONTINUE : CODEC_CORRUPT;
}

/* The stream structs of zlib, liblzma and libbz2 use the same names for these fields. */
#define SET_STREAM_BUFFERS(z, io)                                                                            \
    ((z)->next_in = (void *)(io)->in, (z)->avail_in = (io)->in_remaining, (z)->next_out = (void *)(io)->out, \
     (z)->avail_out = (io)->out_remaining)

static void *create_gzip_decoder(void)
{
    z_stream *z = g_new0(z_stream, 1);
    if (inflateInit2(z, MAX_WBITS + 16) != Z_OK) /* + 16: expect a gzip header and checksum. */
        g_error("out of memory");
    return z;
}

static codec_result_t decompress_gzip(void *state, codec_io_t *io)
{
    z_stream *z = state;
    SET_STREAM_BUFFERS(z, io);
    int ret = inflate(z, Z_NO_FLUSH);
    return advance_buffers(io, z->avail_in, z->avail_out, ret == Z_OK || ret == Z_BUF_ERROR,
                           ret == Z_STREAM_END);
}

static void free_gzip_decoder(void *state)
{
    inflateEnd(state);
    g_free(state);
}

static void *create_zstd_decoder(void)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context)
        g_error("out of memory");
    return context;
}

static codec_result_t decompress_zstd(void *state, codec_io_t *io)
{
    ZSTD_inBuffer in = { io->in, io->in_remaining, 0 };
    ZSTD_outBuffer out = { io->out, io->out_remaining, 0 };
    size_t ret = ZSTD_decompressStream(state, &out, &in);
    return advance_buffers(io, in.size - in.pos, out.size - out.pos, !ZSTD_isError(ret), ret == 0);
}

static void free_zstd_decoder(void *state)
{
    ZSTD_freeDCtx(state);
}

static void *create_xz_decoder(void)
{
    const uint64_t memory_limit = 256 << 20; /* xz -9 needs 65 MiB. */
    lzma_stream *z = g_new0(lzma_stream, 1);
    if (lzma_stream_decoder(z, memory_limit, 0) != LZMA_OK)
        g_error("out of memory");
    return z;
}

static codec_result_t decompress_xz(void *state, codec_io_t *io)
{
    lzma_stream *z = state;
    SET_STREAM_BUFFERS(z, io);
    lzma_ret ret = lzma_code(z, LZMA_RUN);
    return advance_buffers(io, z->avail_in, z->avail_out, ret == LZMA_OK || ret == LZMA_BUF_ERROR,
                           ret == LZMA_STREAM_END);
}

static void free_xz_decoder(void *state)
{
    lzma_end(state);
    g_free(state);
}

static void *create_bzip2_decoder(void)
{
    bz_stream *z = g_new0(bz_stream, 1);
    if (BZ2_bzDecompressInit(z, 0, 0) != BZ_OK)
        g_error("out of memory");
    return z;
}

static codec_result_t decompress_bzip2(void *state, codec_io_t *io)
{
    bz_stream *z = state;
    SET_STREAM_BUFFERS(z, io);
    int ret = BZ2_bzDecompress(z);
    return advance_buffers(io, z->avail_in, z->avail_out, ret == BZ_OK, ret == BZ_STREAM_END);
}

static void free_bzip2_decoder(void *state)
{
    BZ2_bzDecompressEnd(state);
    g_free(state);
}

static const codec_t codecs[] = {
    { "gzip", "\x1f\x8b", 2, create_gzip_decoder, decompress_gzip, free_gzip_decoder },
    { "zstd", "\x28\xb5\x2f\xfd", 4, create_zstd_decoder, decompress_zstd, free_zstd_decoder },
    { "zstd", "\x50\x2a\x4d\x18", 4, create_zstd_decoder, decompress_zstd,
      free_zstd_decoder }, /* Skippable frame, written by pzstd. */
    { "xz", "\xfd\x37zXZ", 6, create_xz_decoder, decompress_xz, free_xz_decoder },
    { "bzip2", "BZh", 3, create_bzip2_decoder, decompress_bzip2, free_bzip2_decoder },
    { "lz4", "\x04\x22\x4d\x18", 4 },
    { "zip", "PK\3\4", 4 },
    { "7z", "7z\xbc\xaf", 4 },
};

const codec_t *codec_find(const uint8_t *header, size_t size)
{
    for (size_t i = 0; i < G_N_ELEMENTS(codecs); i++)
        if (size >= codecs[i].magic_size && memcmp(header, codecs[i].magic, codecs[i].magic_size) == 0)
            return &codecs[i];
    return nullptr;
}

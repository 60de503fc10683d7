#include "label/capture_directory.h"

#include <errno.h>
#include <fts.h>

#include "base/log.h"
#include "flow/capture_reader.h"
#include "io/stream.h"
#include "taxonomy/class_name.h"
#include "taxonomy/name_set.h"

static bool has_capture_magic(const char *path)
{
    /* pcap with microseconds, with nanoseconds, and pcapng. */
    static const uint32_t magic_numbers[] = { 0xa1b2c3d4, 0xa1b23c4d, 0x0a0d0d0a };
    ntc_error_t ignored_err;
    stream_t *stream = nullptr;
    const uint8_t *block = nullptr;
    uint32_t magic = 0;
    if (stream_open(path, &stream, &ignored_err) == NTC_OK &&
        stream_read_block(stream, &block, &ignored_err) >= (ssize_t)sizeof(magic))
        memcpy(&magic, block, sizeof(magic));
    stream_close(stream);
    for (size_t i = 0; i < G_N_ELEMENTS(magic_numbers); i++)
        if (magic == magic_numbers[i] || magic == GUINT32_SWAP_LE_BE(magic_numbers[i]))
            return true;
    return false;
}

static bool is_capture(const FTSENT *entry)
{
    return g_regex_match_simple("\\.(pcap|pcapng|cap)[0-9]*(\\.(gz|zst|xz|bz2))?$", entry->fts_name,
                                G_REGEX_RAW | G_REGEX_CASELESS, 0) ||
           (entry->fts_info == FTS_F && has_capture_magic(entry->fts_path));
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

int capture_directory_list(const char *directory, GPtrArray *paths, ntc_error_t *err)
{
    FTS *walk = fts_open((char *[]){ (char *)directory, nullptr }, FTS_LOGICAL | FTS_NOCHDIR, compare_names);
    if (!walk)
        return ntc_fail_errno(err, "%s: cannot read", directory);
    size_t initial_count = paths->len, skipped_count = 0;
    g_autofree char *first_skipped_path = nullptr;
    int ret = NTC_OK;
    for (FTSENT *entry; ret == NTC_OK && (entry = fts_read(walk));) {
        bool is_file = entry->fts_info == FTS_F || entry->fts_info == FTS_SLNONE;
        if (entry->fts_level > 0 && entry->fts_name[0] == '.') {
            fts_set(walk, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
            errno = entry->fts_errno;
            ret = ntc_fail_errno(err, "%s: cannot read", entry->fts_path);
        } else if (is_file && is_capture(entry)) {
            g_ptr_array_add(paths, g_strdup(entry->fts_path));
        } else if (is_file && skipped_count++ == 0) {
            first_skipped_path = g_strdup(entry->fts_path);
        }
    }
    fts_close(walk);
    if (ret == NTC_OK && paths->len == initial_count)
        return ntc_fail(err, NTC_EINPUT, "%s: the directory contains no pcap or pcapng file", directory);
    if (ret == NTC_OK && skipped_count > 0)
        log_info("%s: ignored %zu files that are not captures, such as %s", directory, skipped_count,
                 first_skipped_path);
    return ret;
}

int capture_directory_add_labels(const char *directory, label_set_t *set, GStringChunk *strings,
                                 ntc_error_t *err)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    name_set_t *classes = name_set_new();
    int ret = capture_directory_list(directory, paths, err);
    for (size_t i = 0; i < paths->len && ret == NTC_OK; i++) {
        const char *path = paths->pdata[i], *relative_path = path + strlen(directory);
        relative_path += strspn(relative_path, "/");
        g_autofree char *class_name = g_strndup(relative_path, strcspn(relative_path, "/"));
        if (!strchr(relative_path, '/') || g_ascii_strcasecmp(class_name, CLASS_UNKNOWN) == 0)
            continue;
        g_autofree char *source_name = capture_reader_get_source_name(path);
        int class_index = name_set_add(classes, class_name, err);
        ret = class_index < 0
                  ? class_index
                  : label_set_add(set,
                                  &(label_row_t){ .label = g_string_chunk_insert_const(
                                                      strings, name_set_get(classes, class_index)),
                                                  .capture = g_string_chunk_insert(strings, source_name),
                                                  .group = g_string_chunk_insert(strings, relative_path),
                                                  .is_whole_capture = true },
                                  err);
        if (ret != NTC_OK)
            ntc_error_set(err, "%s: %s", path, err->text);
    }
    name_set_free(classes);
    if (ret == NTC_OK && label_set_get_count(set) == 0)
        return ntc_fail(err, NTC_EINPUT,
                        "%s: no capture is in a class subdirectory; expected paths such as VOIP/call.pcap",
                        directory);
    if (ret == NTC_OK && label_set_get_count(set) < paths->len)
        log_warning(
            "%s: %zu captures have no class, because they are in no subdirectory or in " CLASS_UNKNOWN,
            directory, paths->len - label_set_get_count(set));
    return ret;
}

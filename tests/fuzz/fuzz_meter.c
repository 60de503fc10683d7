/* Fuzzes the decoder, the flow table and all features. The input is one byte of settings followed by frames,
 * each with a 4-byte header: captured length, uncaptured length, time delta and link type. */
#include <glib.h>

#include "fuzz/fuzzer.h"
#include "support/frames.h"

enum {
    RECORD_HEADER_SIZE = 4
};

static meter_options_t decode_options(uint8_t bits)
{
    meter_options_t options = { flow_settings_get_defaults(),
                                flow_window_make(bits & 1 ? FLOW_WINDOW_DEFAULT : FLOW_WINDOW_ALL),
                                .report_open_flows = bits & 2 };
    options.settings.max_flows = bits & 4 ? 2 : 64;
    options.settings.vlan_in_key = bits & 8;
    options.settings.drop_duplicates = bits & 16;
    options.settings.payload_bytes = bits & 32 ? 0 : PAYLOAD_MAX_STORED_BYTES;
    return options;
}

/* Maps `selector` to every supported link type, and to one that is not supported. */
static int select_link_type(uint8_t selector)
{
    static int link_types[UINT8_MAX + 1] = { DLT_RAW, DLT_USER0 }, count = 2;
    if (count == 2)
        for (int link_type = 0; link_type <= DLT_MATCHING_MAX; link_type++)
            if (frame_is_link_type_supported(link_type))
                link_types[count++] = link_type;
    return link_types[selector % count];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    checked_meter_t *meter = checked_meter_new(decode_options(data[0]));
    int64_t time_ns = 1000 * NS_PER_S;
    for (size_t offset = 1; offset + RECORD_HEADER_SIZE <= size;) {
        const uint8_t *header = data + offset;
        offset += RECORD_HEADER_SIZE;
        uint32_t captured_length = MIN(header[0], size - offset);
        uint32_t wire_length = header[1] == UINT8_MAX ? UINT32_MAX : captured_length + header[1] * header[1];
        int64_t step_ns = (int64_t)(UINT64_C(1) << (header[2] & 63) >> 1);
        time_ns += header[2] & 128 ? -step_ns : step_ns;
        time_ns = CLAMP(time_ns, 0, FRAME_MAX_SECONDS * NS_PER_S);
        checked_meter_add_frame(meter, (frame_t){ data + offset, captured_length, wire_length, time_ns,
                                                  select_link_type(header[3]) });
        offset += captured_length;
    }
    checked_meter_finish(meter);
    return 0;
}

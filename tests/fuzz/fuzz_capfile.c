/* Fuzzes the pcap and pcapng readers and the meter, with the input as a capture file. */
#include "fuzz/fuzzer.h"
#include "support/frames.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint64_t frame_count;
    checked_meter_read_capture(data, size, &frame_count);
    return 0;
}

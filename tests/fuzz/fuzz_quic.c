/* Fuzzes the QUIC parser. A mutated packet fails authentication, so the input is also parsed as decrypted
 * frames. */
#include "dissect/quic_initial.h"
#include "fuzz/fuzzer.h"
#include "fuzz/name_checks.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const name_handler_t handler = { check_result };
    quic_client_t client = {};
    reassembly_t reassembly = {};
    if (quic_client_add_datagram(&client, &reassembly, data, size, &handler))
        quic_add_frames(&reassembly, data, size, &handler);
    reassembly_clear(&reassembly);
    g_assert(reassembly.memory_size == 0);
    return 0;
}

/* A pcapng reader. libpcap fails partway through a file whose interfaces differ in link type or snap length,
 * which is common in Wireshark captures, and a pipe cannot be reread after that failure. */
#pragma once

#include "io/record_reader.h"
#include "packet/frame.h"

/** The first byte of every pcapng file. No pcap file starts with it. */
enum {
    PCAPNG_FIRST_BYTE = 0x0a
};

typedef struct pcapng pcapng_t;

/** Reads the first section header. The caller retains ownership of `input`. */
int pcapng_open(record_reader_t *input, pcapng_t **out, ntc_error_t *err);
void pcapng_close(pcapng_t *reader); /* Accepts nullptr. */

/** Reads the next frame, whose data is valid until the next call. Returns 1, 0 at end of file, or an error
 * code. */
int pcapng_read_frame(pcapng_t *reader, frame_t *frame, ntc_error_t *err);

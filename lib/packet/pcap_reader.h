/* A pcap reader. libpcap parses the file header, and the records of byte-swapped and obsolete variants. The
 * records of the usual format are read in place, because libpcap would copy each one twice. */
#pragma once

#include "io/record_reader.h"
#include "packet/frame.h"

typedef struct pcap_reader pcap_reader_t;

/** Reads the file header. The caller retains ownership of `input`. */
int pcap_reader_open(record_reader_t *input, pcap_reader_t **out, ntc_error_t *err);
void pcap_reader_close(pcap_reader_t *reader); /* Accepts nullptr. */

int pcap_reader_get_link_type(const pcap_reader_t *reader);

/** Reads the next frame, whose data is valid until the next call. Returns 1, 0 at end of file, or an error
 * code. */
int pcap_reader_read_frame(pcap_reader_t *reader, frame_t *frame, ntc_error_t *err);

/* The server name of an HTTP/1 request: the target of CONNECT, else the Host header, else the authority of an
 * absolute URL. The input may be any prefix of the request. */
#pragma once

#include "dissect/host_name.h"

/** Sets *is_connect unless the result is DISSECT_MISMATCH or DISSECT_INCOMPLETE. A CONNECT request with a
 * valid target needs only its request line. */
dissect_status_t http_parse_request(const uint8_t *data, size_t length, char name[HOST_NAME_SIZE],
                                    bool *is_connect);

/** Returns the length of the request line, the headers and the empty line, or 0 if they are incomplete. */
size_t http_get_header_length(const uint8_t *data, size_t length);

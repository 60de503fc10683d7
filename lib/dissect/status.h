/* The result of a dissector. */
#pragma once

typedef enum {
    DISSECT_MISMATCH,      /* The input is not of this protocol. */
    DISSECT_INCOMPLETE,    /* The input is a valid prefix; the result depends on the bytes that follow. */
    DISSECT_FOUND,         /* The output parameters are set. */
    DISSECT_NO_NAME,       /* The message has no name, an empty one, or an IP address instead. */
    DISSECT_INVALID_NAME,  /* The name field is not a host name. */
    DISSECT_TOO_LARGE,     /* The message exceeds a reassembly limit. */
    DISSECT_UNDECRYPTABLE, /* QUIC: the authentication tag is wrong. */
} dissect_status_t;

#include "feature/payload_features.h"

#include "feature/context.h"

static const payload_summary_t *get_summary(const feature_context_t *context, unsigned side)
{
    return &context->flow->payload_summary[side];
}

/* Returns the number of bytes examined in payload packet `packet_index` (0-based) of `side`. */
static unsigned get_captured_length(const feature_context_t *context, unsigned side, unsigned packet_index)
{
    return get_summary(context, side)->byte_class_counts[packet_index][BYTE_STAT_TOTAL];
}

static double compute_prefix(feature_context_t *context, unsigned side, unsigned count)
{
    const payload_summary_t *summary = get_summary(context, side);
    if (summary->stored_byte_count < count)
        return FEATURE_MISSING;
    uint32_t key = 0;
    for (unsigned i = 0; i < count; i++)
        key = key << 8 | summary->first_bytes[i];
    return key;
}

static double compute_first_byte(feature_context_t *context, unsigned side, unsigned)
{
    const payload_summary_t *summary = get_summary(context, side);
    return summary->stored_byte_count ? make_transport_key(context, summary->first_bytes[0])
                                      : FEATURE_MISSING;
}

static double compute_second_byte_pair(feature_context_t *context, unsigned side, unsigned)
{
    const payload_summary_t *summary = get_summary(context, side);
    return summary->stored_byte_count >= 4 ? summary->first_bytes[2] << 8 | summary->first_bytes[3]
                                           : FEATURE_MISSING;
}

static double compute_byte_value(feature_context_t *context, unsigned side, unsigned position)
{
    const payload_summary_t *summary = get_summary(context, side);
    return summary->stored_byte_count >= position ? summary->first_bytes[position - 1] : FEATURE_MISSING;
}

static double compute_byte_class(feature_context_t *context, unsigned side, unsigned position)
{
    return get_captured_length(context, side, 0) >= position
               ? payload_summary_get_byte_class(get_summary(context, side), position - 1)
               : FEATURE_MISSING;
}

/* Unlike a prefix, the pattern is the same in flows whose first bytes hold a counter or a length. It has only
 * the bits that payload anonymization keeps, so it also identifies a protocol that few groups show. */
static double compute_pattern(feature_context_t *context, unsigned side, unsigned length)
{
    const payload_summary_t *summary = get_summary(context, side);
    if (!summary->stored_byte_count)
        return FEATURE_MISSING;
    unsigned pattern = 1;
    for (unsigned i = 0; i < MIN(length, get_captured_length(context, side, 0)); i++)
        pattern = i < summary->stored_byte_count ? pattern << 4 | summary->first_bytes[i] >> 4
                                                 : pattern << 2 | payload_summary_get_byte_class(summary, i);
    return make_transport_key(context, pattern);
}

static double compute_byte_class_fraction(feature_context_t *context, unsigned side, unsigned arg)
{
    const uint8_t *counts = get_summary(context, side)->byte_class_counts[arg / BYTE_STAT_COUNT];
    return counts[BYTE_STAT_TOTAL] ? (double)counts[arg % BYTE_STAT_COUNT] / counts[BYTE_STAT_TOTAL]
                                   : FEATURE_MISSING;
}

static double compute_printable_prefix_length(feature_context_t *context, unsigned side, unsigned)
{
    return get_captured_length(context, side, 0) ? get_summary(context, side)->printable_run
                                                 : FEATURE_MISSING;
}

static double compute_length_encoding(feature_context_t *context, unsigned side, unsigned)
{
    return get_captured_length(context, side, 0) ? get_summary(context, side)->length_encoding
                                                 : FEATURE_MISSING;
}

enum {
    LENGTH_FIELD_OFFSET,
    LENGTH_FIELD_REMAINDER
};

static double compute_length_field(feature_context_t *context, unsigned side, unsigned property)
{
    const payload_summary_t *summary = get_summary(context, side);
    if (summary->length_encoding == LENGTH_NONE)
        return FEATURE_MISSING;
    return property == LENGTH_FIELD_OFFSET ? summary->length_offset : summary->length_remainder;
}

enum {
    AS_MASK,
    AS_COUNT
};

static double decode_match_mask(const uint8_t match_mask[2], unsigned output_format)
{
    unsigned mask = match_mask[0] << 8 | match_mask[1];
    return output_format == AS_COUNT ? (unsigned)__builtin_popcount(mask) : mask;
}

static double compute_peer_match(feature_context_t *context, unsigned, unsigned output_format)
{
    if (!get_captured_length(context, SIDE_CLIENT, 0) || !get_captured_length(context, SIDE_SERVER, 0))
        return FEATURE_MISSING;
    /* Only the side that sent payload second has a non-zero mask. */
    return decode_match_mask(get_summary(context, SIDE_CLIENT)->peer_match_mask, output_format) +
           decode_match_mask(get_summary(context, SIDE_SERVER)->peer_match_mask, output_format);
}

static double compute_self_match(feature_context_t *context, unsigned side, unsigned output_format)
{
    if (!get_captured_length(context, side, 0) || !get_captured_length(context, side, 1))
        return FEATURE_MISSING;
    return decode_match_mask(get_summary(context, side)->self_match_mask, output_format);
}

// clang-format off
#define PAYLOAD_FLAGS (FEATURE_USES_PAYLOAD | FEATURE_NETWORK_INVARIANT)
#define NUMERIC(name, unit, text) { name, unit, text, FEATURE_NUMERIC, PAYLOAD_FLAGS }
#define PREFIX(role, side, n) \
    { { #role "_first_" #n, "byte key", "The first " #n " payload bytes of the " #role ".", \
        FEATURE_CATEGORICAL, \
        PAYLOAD_FLAGS | ((n) == PAYLOAD_MAX_STORED_BYTES ? FEATURE_IDENTIFIES_PROTOCOL : 0) }, \
      compute_prefix, side, n }
#define BYTE(role, side, n) \
    { NUMERIC(#role "_byte_" #n, "0-255", "Payload byte " #n " of the " #role "."), \
      compute_byte_value, side, n }
#define CLASS(role, side, n) \
    { NUMERIC(#role "_shape_" #n, "0-3", \
              "Payload byte " #n " of the " #role " is 0 zero, 1 a control byte, " \
              "2 printable, 3 above 126."), compute_byte_class, side, n }
#define FRACTION(role, side, packet, name, counter, text) \
    { NUMERIC(#role "_mix" #packet "_" name, "share", \
              text " in the first 64 bytes of the " #role "'s payload " \
              "packet " #packet "."), \
      compute_byte_class_fraction, side, ((packet) - 1) * BYTE_STAT_COUNT + (counter) }
#define FRACTIONS(role, side, packet) \
    FRACTION(role, side, packet, "distinct", BYTE_STAT_DISTINCT, "Distinct values"), \
    FRACTION(role, side, packet, "zero", BYTE_STAT_ZERO, "Zero bytes"), \
    FRACTION(role, side, packet, "control", BYTE_STAT_CONTROL, "Control bytes"), \
    FRACTION(role, side, packet, "high", BYTE_STAT_HIGH, "Bytes above 126"), \
    FRACTION(role, side, packet, "digit", BYTE_STAT_DIGIT, "Digits"), \
    FRACTION(role, side, packet, "upper", BYTE_STAT_UPPER, "Uppercase letters"), \
    FRACTION(role, side, packet, "lower", BYTE_STAT_LOWER, "Lowercase letters")
#define SIDE_FEATURES(role, side) \
    { { #role "_first_1", FEATURE_UNIT_TRANSPORT_KEY, "The first payload byte of the " #role ".", \
        FEATURE_CATEGORICAL, PAYLOAD_FLAGS }, compute_first_byte, side }, \
    PREFIX(role, side, 2), PREFIX(role, side, 4), \
    { { #role "_first_pattern", "byte key", \
        "From the highest bit: 1, the high four bits of the " #role "'s payload bytes 1 to 4, " \
        "the shapes of bytes 5 to 8, and 1 for UDP.", \
        FEATURE_CATEGORICAL, PAYLOAD_FLAGS }, compute_pattern, side, 8 }, \
    BYTE(role, side, 1), BYTE(role, side, 2), BYTE(role, side, 3), BYTE(role, side, 4), \
    CLASS(role, side, 5), CLASS(role, side, 6), CLASS(role, side, 7), CLASS(role, side, 8), \
    CLASS(role, side, 9), CLASS(role, side, 10), CLASS(role, side, 11), CLASS(role, side, 12), \
    CLASS(role, side, 13), CLASS(role, side, 14), CLASS(role, side, 15), CLASS(role, side, 16), \
    FRACTIONS(role, side, 1), \
    { NUMERIC(#role "_mix1_run", "bytes", "Printable bytes that start the " #role "'s payload, up to 64."), \
      compute_printable_prefix_length, side }, \
    FRACTIONS(role, side, 2), \
    { NUMERIC(#role "_length_form", "0-3", \
              "A field in the first 12 bytes of the " #role " that holds about the " \
              "packet's length: 0 none, 1 big-endian, 2 little-endian, 3 one byte."), \
      compute_length_encoding, side }, \
    { NUMERIC(#role "_length_offset", "bytes", "Where the " #role "'s length field starts."), \
      compute_length_field, side, LENGTH_FIELD_OFFSET }, \
    { NUMERIC(#role "_length_rest", "bytes", "The payload size minus the " #role "'s length field."), \
      compute_length_field, side, LENGTH_FIELD_REMAINDER }, \
    { NUMERIC("echo_" #role "mask", "bits", \
              "Which of the first 16 bytes the " #role "'s second payload packet " \
              "has in common with its first; byte 1 is the highest bit."), \
      compute_self_match, side, AS_MASK }, \
    { NUMERIC("echo_" #role "count", "bytes", \
              "How many of the first 16 bytes the " #role "'s second payload " \
              "packet has in common with its first."), compute_self_match, side, AS_COUNT }

static const feature_definition_t definitions[] = {
    SIDE_FEATURES(client, SIDE_CLIENT),
    { { "client_first_3to4", "byte key", "Payload bytes 3 and 4 of the client.", FEATURE_CATEGORICAL,
        PAYLOAD_FLAGS },
      compute_second_byte_pair, SIDE_CLIENT },
    SIDE_FEATURES(server, SIDE_SERVER),
    { NUMERIC("echo_mask", "bits",
              "Which of the first 16 payload bytes are equal on both sides; byte 1 is the "
              "highest bit."), compute_peer_match, SIDE_BOTH, AS_MASK },
    { NUMERIC("echo_count", "bytes", "How many of the first 16 payload bytes are equal on both sides."),
      compute_peer_match, SIDE_BOTH, AS_COUNT },
};
// clang-format on

const feature_set_t payload_features = { definitions, G_N_ELEMENTS(definitions) };

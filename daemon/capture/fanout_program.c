/* Between the parts of the program, X is the offset of the next header and A is its EtherType. Classic BPF
 * has no backward jumps, so the loops over tags and tunnels are unrolled. */
#include "daemon/capture/fanout_program.h"

#include <linux/filter.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <netinet/ip.h>

#include "packet/protocol_numbers.h"
#include "packet/tags.h"

enum {
    MAX_TAGS = 8, /* Before each IP header, including the Ethernet header. */
    MAX_TUNNELS = 2,
    MAX_GTP_EXTENSIONS = 2,
    UDP_HEADER_SIZE = 8,
};

/* Scratch memory. */
enum {
    MEMORY_HASH,
    MEMORY_OFFSET,
    MEMORY_VALUE
};

typedef enum {
    LABEL_RETURN,
    LABEL_NEXT_TAG,
    LABEL_SKIP_TAG,
    LABEL_MPLS,
    LABEL_PPPOE,
    LABEL_IP_BY_VERSION,
    LABEL_IP,
    LABEL_IPV6,
    LABEL_TRANSPORT,
    LABEL_UDP,
    LABEL_GRE,
    LABEL_ERSPAN,
    LABEL_ERSPAN_3,
    LABEL_VXLAN,
    LABEL_VXLAN_GPE,
    LABEL_GENEVE,
    LABEL_GTP,
    LABEL_INNER_ETHERNET,
    LABEL_INNER_MPLS,
    LABEL_INNER_IP,
    LABEL_INNER,
} jump_label_t;

/* Marks the operand of a jump whose label has not been placed yet. */
static constexpr uint32_t UNRESOLVED_JUMP = UINT32_C(1) << 31;

static void emit(GArray *code, uint16_t opcode, uint32_t operand)
{
    g_array_append_vals(code, &(struct sock_filter)BPF_STMT(opcode, operand), 1);
}

/* Skips the next skipped_count instructions unless `condition` (BPF_JEQ or BPF_JSET) holds for A and `value`.
 */
static void emit_if(GArray *code, uint16_t condition, uint32_t value, uint8_t skipped_count)
{
    g_array_append_vals(code, &(struct sock_filter)BPF_JUMP(BPF_JMP | condition, value, 0, skipped_count), 1);
}

/* Jumps to the next occurrence of `label`. */
static void emit_jump(GArray *code, jump_label_t label)
{
    emit(code, BPF_JMP | BPF_JA, UNRESOLVED_JUMP | label);
}

static void place_label(GArray *code, jump_label_t label)
{
    for (guint i = 0; i < code->len; i++) {
        struct sock_filter *instruction = &g_array_index(code, struct sock_filter, i);
        if (instruction->code == (BPF_JMP | BPF_JA) && instruction->k == (UNRESOLVED_JUMP | label))
            instruction->k = code->len - i - 1;
    }
}

static void emit_branch(GArray *code, uint32_t value, jump_label_t label)
{
    emit_if(code, BPF_JEQ, value, 1);
    emit_jump(code, label);
}

/* If A is `value`, replaces it with `result` and jumps to `label`. */
static void emit_case(GArray *code, uint32_t value, uint32_t result, jump_label_t label)
{
    emit_if(code, BPF_JEQ, value, 2);
    emit(code, BPF_LD | BPF_IMM, result);
    emit_jump(code, label);
}

/* Loads `size` (BPF_B, BPF_H or BPF_W) at X + offset. */
static void emit_load(GArray *code, uint16_t size, int offset)
{
    emit(code, BPF_LD | size | BPF_IND, offset);
}

static void emit_advance_by_a(GArray *code)
{
    emit(code, BPF_ALU | BPF_ADD | BPF_X, 0);
    emit(code, BPF_MISC | BPF_TAX, 0);
}

/* Three instructions, which overwrite A. */
static void emit_advance(GArray *code, uint32_t size)
{
    emit(code, BPF_LD | BPF_IMM, size);
    emit_advance_by_a(code);
}

/* Advances by the number of 32-bit words in the bits `mask` of the byte at X. */
static void emit_advance_by_length_field(GArray *code, uint32_t mask)
{
    emit_load(code, BPF_B, 0);
    emit(code, BPF_ALU | BPF_AND | BPF_K, mask);
    emit(code, BPF_ALU | BPF_LSH | BPF_K, 2);
    emit_advance_by_a(code);
}

/* Leaves the version in A if it is neither 4 nor 6. */
static void emit_detect_ip(GArray *code, jump_label_t label)
{
    emit_load(code, BPF_B, 0);
    emit(code, BPF_ALU | BPF_RSH | BPF_K, 4);
    emit_case(code, 4, ETHERTYPE_IP, label);
    emit_case(code, 6, ETHERTYPE_IPV6, label);
}

static void emit_tag(GArray *code)
{
    emit_branch(code, ETHERTYPE_IP, LABEL_IP);
    emit_branch(code, ETHERTYPE_IPV6, LABEL_IPV6);
    for (size_t i = 0; i < tag_decoder_count; i++)
        if (tag_decoders[i].size > 0)
            emit_case(code, tag_decoders[i].type, tag_decoders[i].size, LABEL_SKIP_TAG);
    emit_branch(code, ETHERTYPE_MPLS, LABEL_MPLS);
    emit_branch(code, ETHERTYPE_MPLS_MULTICAST, LABEL_MPLS);
    emit_branch(code, ETHERTYPE_PPPOE, LABEL_PPPOE);
    emit_jump(code, LABEL_RETURN);

    place_label(code, LABEL_PPPOE);
    emit_advance(code, 8);
    emit_jump(code, LABEL_IP_BY_VERSION);

    place_label(code, LABEL_MPLS);
    emit_advance(code, 4);
    emit_load(code, BPF_B, -2);
    emit(code, BPF_ALU | BPF_AND | BPF_K, 1); /* The bottom-of-stack bit. */
    emit_case(code, 0, ETHERTYPE_MPLS, LABEL_NEXT_TAG);
    place_label(code, LABEL_IP_BY_VERSION);
    emit_detect_ip(code, LABEL_NEXT_TAG);
    emit_case(code, 0, 4 + ETHER_HDR_LEN, LABEL_SKIP_TAG); /* A pseudowire with a control word. */
    emit_jump(code, LABEL_RETURN);

    place_label(code, LABEL_SKIP_TAG);
    emit_advance_by_a(code);
    emit_load(code, BPF_H, -2);
    place_label(code, LABEL_NEXT_TAG);
}

/* Stores the sum of the words at the two offsets: the last 32 bits of each address. */
static void emit_address_hash(GArray *code, int source_offset, int destination_offset)
{
    emit(code, BPF_STX, MEMORY_OFFSET);
    emit_load(code, BPF_W, source_offset);
    emit(code, BPF_ST, MEMORY_HASH);
    emit_load(code, BPF_W, destination_offset);
    emit(code, BPF_LDX | BPF_MEM, MEMORY_HASH);
    emit(code, BPF_ALU | BPF_ADD | BPF_X, 0);
    emit(code, BPF_ST, MEMORY_HASH);
    emit(code, BPF_LDX | BPF_MEM, MEMORY_OFFSET);
}

/* Ends with X at the transport header, and the IP protocol in A. */
static void emit_ip(GArray *code)
{
    emit_branch(code, ETHERTYPE_IP, LABEL_IP);
    emit_branch(code, ETHERTYPE_IPV6, LABEL_IPV6);
    emit_jump(code, LABEL_RETURN);

    place_label(code, LABEL_IPV6);
    emit_address_hash(code, 20, 36);
    emit_advance(code, 40);
    emit_load(code, BPF_B, 6 - 40);
    emit_jump(code, LABEL_TRANSPORT);

    place_label(code, LABEL_IP);
    emit_address_hash(code, 12, 16);
    emit_load(code, BPF_H, 6);
    emit_if(code, BPF_JSET, IP_OFFMASK, 1);
    emit_jump(code, LABEL_RETURN);
    emit_load(code, BPF_B, 9);
    emit(code, BPF_ST, MEMORY_VALUE);
    emit_advance_by_length_field(code, 15);
    emit(code, BPF_LD | BPF_MEM, MEMORY_VALUE);
    place_label(code, LABEL_TRANSPORT);
}

static void emit_gre(GArray *code)
{
    static const uint32_t optional_fields[] = { GRE_CHECKSUM, GRE_KEY, GRE_SEQUENCE };
    place_label(code, LABEL_GRE);
    emit_load(code, BPF_W, 0);
    emit(code, BPF_ST, MEMORY_VALUE);
    emit_advance(code, 4);
    for (size_t i = 0; i < G_N_ELEMENTS(optional_fields); i++) {
        emit(code, BPF_LD | BPF_MEM, MEMORY_VALUE);
        emit_if(code, BPF_JSET, optional_fields[i] << 16, 3);
        emit_advance(code, 4);
    }
    emit(code, BPF_LD | BPF_MEM, MEMORY_VALUE);
    emit(code, BPF_ALU | BPF_AND | BPF_K, 0xffff);
    emit_branch(code, ETHERTYPE_ERSPAN, LABEL_ERSPAN);
    emit_branch(code, ETHERTYPE_ERSPAN_3, LABEL_ERSPAN_3);
    emit_jump(code, LABEL_INNER);

    place_label(code, LABEL_ERSPAN_3);
    emit_advance(code, 12);
    emit_load(code, BPF_B, -1);
    emit_if(code, BPF_JSET, 1, 3);
    emit_advance(code, 8);
    emit_jump(code, LABEL_INNER_ETHERNET);

    place_label(code, LABEL_ERSPAN);
    emit(code, BPF_LD | BPF_MEM, MEMORY_VALUE);
    emit_if(code, BPF_JSET, GRE_SEQUENCE << 16, 3);
    emit_advance(code, 8);
    emit_jump(code, LABEL_INNER_ETHERNET);
}

static void emit_gtp(GArray *code)
{
    place_label(code, LABEL_GTP);
    emit_advance(code, 8);
    emit_load(code, BPF_H, -8);
    emit(code, BPF_ALU | BPF_AND | BPF_K, 0xf0ff | GTP_ANY_OPTION << 8);
    emit_branch(code, GTP_VERSION_1 << 12 | GTP_USER_DATA, LABEL_INNER_IP);
    emit(code, BPF_ALU | BPF_AND | BPF_K, 0xf0ff);
    emit_if(code, BPF_JEQ, GTP_VERSION_1 << 12 | GTP_USER_DATA, 1);
    emit(code, BPF_JMP | BPF_JA, 1);
    emit_jump(code, LABEL_RETURN);
    emit_advance(code, 4);
    emit_load(code, BPF_B, -12);
    emit(code, BPF_ALU | BPF_AND | BPF_K, GTP_EXTENSION);
    emit_branch(code, 0, LABEL_INNER_IP);
    for (int i = 0; i < MAX_GTP_EXTENSIONS; i++) {
        emit_load(code, BPF_B, -1); /* The type of the next extension. */
        emit_branch(code, 0, LABEL_INNER_IP);
        emit_advance_by_length_field(code, UINT8_MAX);
    }
    emit_jump(code, LABEL_INNER_IP);
}

static void emit_udp_tunnels(GArray *code)
{
    place_label(code, LABEL_UDP);
    emit_advance(code, UDP_HEADER_SIZE);
    emit_load(code, BPF_H, 2 - UDP_HEADER_SIZE);
    emit_branch(code, PORT_VXLAN, LABEL_VXLAN);
    emit_branch(code, PORT_VXLAN_LINUX, LABEL_VXLAN);
    emit_branch(code, PORT_VXLAN_GPE, LABEL_VXLAN_GPE);
    emit_branch(code, PORT_GENEVE, LABEL_GENEVE);
    emit_branch(code, PORT_GRE, LABEL_GRE);
    emit_branch(code, PORT_MPLS, LABEL_INNER_MPLS);
    emit_branch(code, PORT_GTP_U, LABEL_GTP);
    emit_load(code, BPF_H, -UDP_HEADER_SIZE);
    emit_branch(code, PORT_GTP_U, LABEL_GTP);
    emit_jump(code, LABEL_RETURN);

    place_label(code, LABEL_VXLAN);
    emit_advance(code, 8);
    emit_jump(code, LABEL_INNER_ETHERNET);

    place_label(code, LABEL_VXLAN_GPE);
    emit_advance(code, 8);
    emit_load(code, BPF_B, 3 - 8); /* The next protocol. */
    emit_case(code, 1, ETHERTYPE_IP, LABEL_INNER);
    emit_case(code, 2, ETHERTYPE_IPV6, LABEL_INNER);
    emit_jump(code, LABEL_INNER_ETHERNET);

    place_label(code, LABEL_GENEVE);
    emit_load(code, BPF_H, 2);
    emit(code, BPF_ST, MEMORY_VALUE);
    emit_advance_by_length_field(code, 63);
    emit_advance(code, 8);
    emit(code, BPF_LD | BPF_MEM, MEMORY_VALUE);
    emit_jump(code, LABEL_INNER);
}

static void emit_tunnels(GArray *code)
{
    emit_branch(code, IPPROTO_TCP, LABEL_RETURN);
    emit_branch(code, IPPROTO_UDP, LABEL_UDP);
    emit_branch(code, IPPROTO_GRE, LABEL_GRE);
    emit_branch(code, IPPROTO_IPIP, LABEL_INNER_IP);
    emit_branch(code, IPPROTO_IPV6, LABEL_INNER_IP);
    emit_branch(code, IPPROTO_MPLS, LABEL_INNER_MPLS);
    emit_jump(code, LABEL_RETURN);
    emit_udp_tunnels(code);
    emit_gre(code);
    emit_gtp(code);

    place_label(code, LABEL_INNER_IP);
    emit_detect_ip(code, LABEL_INNER);
    emit_jump(code, LABEL_RETURN);
    place_label(code, LABEL_INNER_MPLS);
    emit(code, BPF_LD | BPF_IMM, ETHERTYPE_MPLS);
    emit_jump(code, LABEL_INNER);
    place_label(code, LABEL_INNER_ETHERNET);
    emit(code, BPF_LD | BPF_IMM, ETHERTYPE_ETHERNET);
    place_label(code, LABEL_INNER);
}

/* Ethernet frames are parsed from their start, because the kernel's network header offset may be before or
 * after VLAN tags, depending on the direction and on offloading. */
static void emit_start(GArray *code)
{
    emit(code, BPF_LD | BPF_IMM, 0);
    emit(code, BPF_ST, MEMORY_HASH);
    emit(code, BPF_ST, MEMORY_VALUE); /* The kernel rejects a program that might read an unset word. */
    emit(code, BPF_ST, MEMORY_OFFSET);
    emit(code, BPF_LDX | BPF_IMM, SKF_LL_OFF);
    emit(code, BPF_LD | BPF_H | BPF_ABS, SKF_AD_OFF + SKF_AD_HATYPE);
    emit_case(code, ARPHRD_ETHER, ETHERTYPE_ETHERNET, LABEL_INNER);
    emit_case(code, ARPHRD_LOOPBACK, ETHERTYPE_ETHERNET, LABEL_INNER);
    emit(code, BPF_LDX | BPF_IMM, SKF_NET_OFF);
    emit(code, BPF_LD | BPF_H | BPF_ABS, SKF_AD_OFF + SKF_AD_PROTOCOL);
    place_label(code, LABEL_INNER);
}

GArray *fanout_program_build(bool decapsulate)
{
    GArray *code = g_array_new(false, false, sizeof(struct sock_filter));
    emit_start(code);
    for (int depth = 0; depth <= (decapsulate ? MAX_TUNNELS : 0); depth++) {
        if (depth > 0)
            emit_tunnels(code);
        for (int i = 0; i < MAX_TAGS; i++)
            emit_tag(code);
        emit_ip(code);
    }
    /* The kernel uses the result modulo the socket count, so the well-mixed high bits are shifted down. */
    place_label(code, LABEL_RETURN);
    emit(code, BPF_LD | BPF_MEM, MEMORY_HASH);
    emit(code, BPF_ALU | BPF_MUL | BPF_K, 0x9e3779b1);
    emit(code, BPF_ALU | BPF_RSH | BPF_K, 20);
    emit(code, BPF_RET | BPF_A, 0);
    return code;
}

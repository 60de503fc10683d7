#include "config/capture_filter.h"

#include <glib.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netdb.h>
#include <pcap/pcap.h>
#include <sys/ioctl.h>
#include <unistd.h>

static int compile_filter(const char *filter, int link_type, ntc_error_t *err)
{
    pcap_t *pcap = pcap_open_dead(link_type, UINT16_MAX);
    if (!pcap)
        return ntc_fail(err, NTC_ENOMEM, "out of memory");
    struct bpf_program program;
    int ret = NTC_OK;
    if (pcap_compile(pcap, &program, filter, 0, 0) == 0)
        pcap_freecode(&program);
    else
        ret = ntc_fail(err, NTC_EINPUT, "%s", pcap_geterr(pcap));
    pcap_close(pcap);
    return ret;
}

typedef enum {
    WORD_KEYWORD,
    WORD_NUMBER_OR_ADDRESS,
    WORD_NAME
} word_type_t;

/* libpcap does not export its lexer. As the operand of "port", a word reveals its type without a DNS query.
 */
static word_type_t get_word_type(const char *word)
{
    if (strchr(word, ':') || g_str_has_prefix(word, "0x") || !word[strspn(word, "0123456789.-")])
        return WORD_NUMBER_OR_ADDRESS;
    g_autofree char *probe = g_strconcat("port ", word, nullptr);
    ntc_error_t probe_error;
    if (compile_filter(probe, DLT_EN10MB, &probe_error) == NTC_OK || strstr(probe_error.text, "unknown port"))
        return WORD_NAME;
    return strstr(probe_error.text, "syntax error") ? WORD_KEYWORD : WORD_NUMBER_OR_ADDRESS;
}

static bool is_in_hosts_file(const char *name)
{
    bool is_found = false;
    sethostent(0);
    for (const struct hostent *host; !is_found && (host = gethostent());) {
        is_found = g_ascii_strcasecmp(host->h_name, name) == 0;
        for (char **alias = host->h_aliases; *alias; alias++)
            is_found |= g_ascii_strcasecmp(*alias, name) == 0;
    }
    endhostent();
    return is_found;
}

/* An operand without qualifiers has those of the one before it, as in "host a or b". */
static int check_host_names(const char *filter, ntc_error_t *err)
{
    static const char *const host_qualifiers[] = { "host", "gateway", "src", "dst", nullptr };
    static const char *const operators[] = { "and", "or", "not", nullptr };
    g_auto(GStrv) words = g_strsplit_set(filter, " \t\r\n()[]!&|<>=+*/%^", -1);
    bool expects_host = false;
    for (char **word = words; *word; word++) {
        if (g_strv_contains(operators, *word))
            continue;
        word_type_t type = get_word_type(*word);
        const char *name = *word + (**word == '\\');
        if (type == WORD_KEYWORD)
            expects_host = g_strv_contains(host_qualifiers, *word);
        else if (type == WORD_NAME && expects_host && !is_in_hosts_file(name))
            return ntc_fail(err, NTC_EINPUT,
                            "the host name '%s' is not in /etc/hosts, and the service sends no DNS queries; "
                            "use its address",
                            name);
    }
    return NTC_OK;
}

int capture_filter_check(const char *filter, int link_type, ntc_error_t *err)
{
    int ret = check_host_names(filter, err);
    if (ret == NTC_OK)
        ret = compile_filter(filter, link_type, err);
    return ret == NTC_OK ? ret : ntc_fail(err, ret, "'%s': %s; see pcap-filter(7)", filter, err->text);
}

static int get_link_type(const char *name)
{
    if (g_str_equal(name, "any"))
        return DLT_LINUX_SLL;
    struct ifreq request = {};
    g_strlcpy(request.ifr_name, name, sizeof(request.ifr_name));
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return DLT_EN10MB;
    bool is_raw_ip = ioctl(fd, SIOCGIFHWADDR, &request) == 0 && request.ifr_hwaddr.sa_family == ARPHRD_NONE;
    close(fd);
    return is_raw_ip ? DLT_RAW : DLT_EN10MB;
}

int capture_filter_check_interfaces(const char *filter, const char *interfaces, ntc_error_t *err)
{
    g_auto(GStrv) names = g_strsplit_set(interfaces, " +", -1);
    for (char **name = names; *filter && *name; name++) {
        int ret = capture_filter_check(filter, get_link_type(*name), err);
        if (ret != NTC_OK)
            return ntc_fail(err, ret, "interface %s: capture.filter: %s", *name, err->text);
    }
    return NTC_OK;
}

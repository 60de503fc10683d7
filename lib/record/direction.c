#include "record/direction.h"

#include "record/fields.h"

const operand_list_t *direction_get_default_networks(void)
{
    const operand_list_t *networks = nullptr;
    operand_list_parse_hosts(DEFAULT_LOCAL_NETWORKS, &networks, &(ntc_error_t){ "" });
    return networks;
}

flow_direction_t direction_compute(const operand_list_t *local_networks, const flow_t *flow)
{
    bool is_server_local = operand_list_contains(local_networks, addr_to_integer(&flow->addr[SIDE_SERVER]));
    if (operand_list_contains(local_networks, addr_to_integer(&flow->addr[SIDE_CLIENT])))
        return is_server_local ? DIRECTION_INTERNAL : DIRECTION_OUTBOUND;
    return is_server_local ? DIRECTION_INBOUND : DIRECTION_EXTERNAL;
}

const char *direction_get_name(flow_direction_t direction)
{
    const record_field_t *field = record_find_field("direction");
    return direction < field->name_count ? field->names[direction] : nullptr;
}

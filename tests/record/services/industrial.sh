# shellcheck shell=bash disable=SC2154

record_modbus() {
    declare_service INDUSTRIAL Modbus 502
    start_server python3 /record/peers.py modbus "$server_ip" "$port"
    for _ in $(list_iterations); do
        local options=(-p "$port" -a "$(random_choice 1 1 2 17 247)" -r "$(random_int 1 900)")
        if ((SRANDOM % 4)); then
            timeout_seconds=1 run_client mbpoll "${options[@]}" -t "$(random_choice 0 1 3 4 4)" \
                -c "$(random_int 1 60)" -l "$(random_int 50 400)" "$server_ip"
        else
            run_client mbpoll "${options[@]}" "$server_ip" "$RANDOM" "$RANDOM"
        fi
    done >/dev/null
}

record_knx() {
    declare_service INDUSTRIAL KNXnet_IP 3671
    ip route add 224.0.0.0/4 dev wire0
    start_server knxd -e 1.1.1 -E 1.1.10:20 -D -T -S"224.0.23.12:$port" -b dummy:
    for iteration in 1 2 3; do
        timeout_seconds=2 run_client knxd -e "1.2.$iteration" -E 1.2.10:4 -u /run/knx -b "ipt:$server_ip:$port" &
        sleep 1
        for _ in 1 2 3; do
            knxtool groupswrite local:/run/knx "$(random_int 0 9)/$(random_int 0 7)/$(random_int 1 99)" \
                "$(random_choice 0 1)"
        done
        wait $!
    done
}

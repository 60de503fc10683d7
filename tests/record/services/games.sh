# shellcheck shell=bash disable=SC2154
# Every server is told not to announce itself to a master server.

record_doom() {
    declare_service GAMES Doom 2342
    start_server chocolate-server -privateserver -port "$port"
    for _ in 1 2 3; do
        SDL_VIDEODRIVER=dummy SDL_AUDIODRIVER=dummy timeout_seconds=2 run_client chocolate-doom -nosound -nodes 1 \
            -iwad /usr/share/games/doom/freedm.wad -connect "$server_ip:$port"
        timeout_seconds=2 run_client chocolate-doom -query "$server_ip:$port"
    done
}

record_openttd() {
    declare_service GAMES OpenTTD 3979
    printf '%s\n' '[network]' 'server_game_type = local' "server_name = $(random_text 3)" "client_name = $user" \
        '[game_creation]' 'map_x = 6' 'map_y = 6' | tee server.cfg >client.cfg
    start_server openttd -x -c server.cfg -D "$server_ip:$port"
    for _ in 1 2 3; do
        SDL_VIDEODRIVER=dummy timeout_seconds=4 run_client openttd -x -c client.cfg -s null -m null -r 320x240 \
            -n "$server_ip:$port#255"
    done
}

record_bzflag() {
    declare_service GAMES BZFlag 5154
    start_server bzfs -p "$port"
    for iteration in 1 2 3; do
        run_client bzadmin "$user$iteration@$server_ip:$port" "$(random_text)" /quit
        run_client bzfquery "$server_ip" "$port"
    done
}

record_cube2() {
    declare_service GAMES ENet 28785
    start_server cube2-server -m "-j$port" "-n$(random_word)"
    for _ in 1 2 3; do
        run_client python3 /record/peers.py enet "$client_ip" 0 "$server_ip" "$port"
    done
}

record_enet() {
    declare_service GAMES ENet 7777
    start_server python3 /record/peers.py enet "$server_ip" "$port"
    for _ in $(list_iterations); do
        run_client python3 /record/peers.py enet "$client_ip" 0 "$server_ip" "$port"
    done
}

# shellcheck shell=bash disable=SC2154

# The only tracker and the only DHT bootstrap node are on the local server.
make_torrent() {
    mkdir -p seed
    head -c "$(random_int 40000 200000)" /dev/urandom >seed/data
    rm -f data.torrent
    mktorrent -l 15 -o data.torrent "$@" seed/data
}

record_libtorrent() {
    declare_service P2P BitTorrent 6881
    make_torrent
    start_server python3 /record/peers.py torrent "$server_ip" "$port"
    for _ in $(list_iterations); do
        run_client python3 /record/peers.py torrent "$client_ip" "$(random_int 1100 60000)" "$server_ip" "$port"
    done
}

record_aria2() {
    declare_service P2P BitTorrent 6881
    local tracker=$((port + 88)) options=(-q --no-conf --disable-ipv6 --bt-enable-lpd=false)
    make_torrent -a "udp://$server_ip:$tracker/announce"
    aria2c -S data.torrent | sed -n 's/^Info Hash: //p' >allowed
    echo 'access.whitelist /allowed' >tracker.conf
    port=$tracker start_server opentracker -f tracker.conf -i "$server_ip" -P "$tracker" -d /tmp -u nobody
    start_server aria2c "${options[@]}" -V -d seed --seed-ratio=0 --listen-port="$port" --dht-listen-port="$port" \
        data.torrent
    sleep 2
    for iteration in $(list_iterations); do
        timeout_seconds=5 run_client aria2c "${options[@]}" -d "copy$iteration" --seed-time=0 \
            --dht-entry-point="$server_ip:$port" \
            --listen-port="$(random_int 1100 60000)" --dht-listen-port="$(random_int 1100 60000)" data.torrent
    done
}

record_litecoin() {
    declare_service P2P BITCOIN 9333
    local options=(-disablewallet -server=0 -dnsseed=0 -discover=0 -listenonion=0 -upnp=0 -dbcache=4 -printtoconsole=0)
    mkdir node peer
    start_server litecoind "${options[@]}" -datadir=node -connect=0 -listen -bind="$server_ip" -port="$port"
    for _ in 1 2 3; do
        timeout_seconds=4 run_client litecoind "${options[@]}" -datadir=peer -connect="$server_ip:$port" \
            -uacomment="$(random_word)"
    done
}

# shellcheck shell=bash disable=SC2154

# Sends a few packets through the tunnel, whose remote address is 198.51.100.1.
use_tunnel() {
    sleep 1
    timeout_seconds=2 run_client ping -q -c "$(random_int 2 8)" -i 0.2 -s "$(random_int 20 1200)" 198.51.100.1
}

run_openvpn() {
    local fingerprint options protection
    fingerprint=$(openssl x509 -in cert.pem -noout -fingerprint -sha256)
    protection=$(random_choice --tls-auth --tls-crypt '')
    openvpn --genkey secret static.key
    options=(--dev tun --cert cert.pem --key key.pem --peer-fingerprint "${fingerprint#*=}"
        --auth "$(random_choice SHA1 SHA256 SHA512)" ${protection:+"$protection" static.key})
    start_server openvpn "${options[@]}" --proto "$1" --port "$port" --server 198.51.100.0 255.255.255.0 --dh none \
        --duplicate-cn
    for _ in $(list_iterations); do
        timeout_seconds=2 run_client openvpn "${options[@]}" --proto "$1" --client --nobind --remote "$server_ip" \
            "$port" --tls-version-max "$(random_choice 1.2 1.3)" &
        use_tunnel
        wait $!
    done
}

record_openvpn_udp() {
    declare_service VPN OpenVPN 1194
    run_openvpn udp4
}

record_openvpn_tcp() {
    declare_service VPN OpenVPN "$(random_choice 1194 443)"
    run_openvpn tcp4
}

record_wireguard() {
    declare_service VPN WireGuard 51820
    wg genkey >server.key
    wireguard-go wg0
    wg set wg0 listen-port "$port" private-key server.key
    ip address add 198.51.100.1/24 dev wg0
    ip link set wg0 up
    run_client wireguard-go wg1
    run_client ip address add 198.51.100.2/24 dev wg1
    run_client ip link set wg1 up
    for _ in $(list_iterations); do
        wg genkey >client.key
        wg set wg0 peer "$(wg pubkey <client.key)" allowed-ips 198.51.100.2
        run_client wg set wg1 peer "$(wg pubkey <server.key)" remove
        run_client wg set wg1 listen-port "$(random_int 1100 60000)" private-key client.key peer \
            "$(wg pubkey <server.key)" \
            endpoint "$server_ip:$port" allowed-ips 198.51.100.1 persistent-keepalive "$(random_choice off 25)"
        use_tunnel
    done
}

record_tinc() {
    declare_service VPN TINC 655
    local node number=0
    mkdir hosts
    for node in hub "$user"; do
        mkdir "tinc$((++number))"
        ln -s ../hosts "tinc$number/hosts"
        printf 'Name = %s\nAddressFamily = ipv4\nConnectTo = hub\n' "$node" >"tinc$number/tinc.conf"
        printf 'Subnet = 198.51.100.%s\n' "$number" >"hosts/$node"
        # shellcheck disable=SC2016
        printf '#!/bin/sh\nip link set $INTERFACE up\nip address add 198.51.100.%s/24 dev $INTERFACE\n' "$number" |
            install /dev/stdin "tinc$number/tinc-up"
        tincd -c "/tmp/tinc$number" -K 2048
    done
    printf 'Address = %s\nPort = %s\n' "$server_ip" "$port" >>hosts/hub
    start_server tincd -D -c /tmp/tinc1 --pidfile /run/tinc1.pid
    for _ in 1 2 3; do
        timeout_seconds=3 run_client tincd -D -c /tmp/tinc2 --pidfile /run/tinc2.pid \
            -o Port="$(random_int 1100 60000)" &
        use_tunnel
        wait $!
    done
}

# Records only the key exchange: without NAT, it is the only part of IPsec that uses UDP.
record_ike() {
    declare_service VPN IPSec 500
    port=500
    cat >/etc/swanctl/swanctl.conf <<END
connections { peer {
  version = $(random_choice 1 2)
  remote_addrs = $server_ip,$client_ip
  proposals = $(random_choice default aes256-sha256-modp2048 aes128-sha1-modp1024 \
    aes256-sha384-modp3072,aes128-sha256-modp2048)
  local { auth = psk }
  remote { auth = psk }
} }
secrets { ike { secret = $password } }
END
    sed -i 's/ }/\n}/g' /etc/swanctl/swanctl.conf
    start_server /usr/lib/ipsec/charon
    sleep 1
    swanctl --load-all
    for _ in 1 2 3; do
        echo "charon { port = $(random_int 1100 60000)
port_nat_t = 0
}" >/etc/strongswan.d/zz-client.conf
        timeout_seconds=4 run_client sh -c 'mount -t tmpfs tmpfs /run; /usr/lib/ipsec/charon & sleep 1.5
            swanctl --load-all; swanctl --initiate --ike peer; swanctl --terminate --ike peer; kill $!'
    done
}

# The proxy's target is a server on its loopback interface, so that only the client's connection is captured.
record_socks() {
    declare_service VPN SOCKS 1080
    make_files
    local server_options=() credentials='' url
    if ((round % 3 == 2)); then
        server_options=(-u "$user" -P "$password") credentials=$user:$password@
    fi
    port=8000 start_server python3 -m http.server -b 127.0.0.1 -d files 8000
    start_server microsocks -i "$server_ip" -p "$port" "${server_options[@]}"
    for _ in $(list_iterations); do
        url=http://$(random_choice 127.0.0.1 localhost):8000/$(random_file)
        run_client curl -4s -x "$(random_choice socks5 socks5h)://$credentials$server_ip:$port" \
            "$(random_choice --socks5-basic -s)" "$url"
    done >/dev/null
}

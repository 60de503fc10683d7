# shellcheck shell=bash disable=SC2154

record_mqtt() {
    declare_service MESSAGING MQTT 1883
    printf 'listener %s\nallow_anonymous true\n' "$port" >mosquitto.conf
    start_server mosquitto -c mosquitto.conf
    for iteration in $(list_iterations); do
        local options=(-h "$domain" -p "$port" -V "$(random_choice 31 311 311 5)" -q "$(random_int 0 2)"
            -i "$(random_word)$SRANDOM")
        ((SRANDOM % 2)) || options+=(-u "$user" -P "$password")
        if ((iteration % 3)); then
            run_client mosquitto_pub "${options[@]}" -r -t "$(random_word)/$(random_word)" -m "$(random_text)" \
                --repeat "$(random_int 1 5)"
        else
            run_client mosquitto_sub "${options[@]}" -t '#' -W 1
        fi
    done
}

# Prints each argument as a line, with a delay between lines, like the client of a text protocol.
send_lines() {
    for line; do
        sleep "0.$(random_int 1 2)"
        printf '%b\r\n' "$line"
    done | run_client socat - "TCP:$domain:$port"
}

record_nats() {
    declare_service MESSAGING Nats 4222
    start_server nats-server -p "$port" -n "$(random_word)"
    for _ in $(list_iterations); do
        local name_field
        name_field="\"name\":\"$(random_text 4)\""
        send_lines "CONNECT {\"verbose\":$(random_choice true false),\"pedantic\":false,$name_field,\"protocol\":1}" \
            PING \
            'SUB > 1' "PUB $(random_word) ${#password}\r\n$password"
    done
}

record_irc() {
    declare_service MESSAGING IRC 6667
    printf '%s\n' '[Global]' "Name = $domain" "Info = $(random_text)" "Ports = $port" "MotdPhrase = $(random_text)" \
        '[Limits]' 'MaxConnectionsIP = 0' '[Options]' 'DNS = no' 'Ident = no' 'PAM = no' \
        "NoticeBeforeRegistration = $(random_choice yes no)" >ngircd.conf
    start_server ngircd -n -f /tmp/ngircd.conf
    for iteration in $(list_iterations); do
        if ((iteration % 2)); then
            timeout_seconds=2 run_client ii -s "$domain" -p "$port" -n "n$iteration$RANDOM" -f "$(random_text 3)"
        else
            send_lines "$(random_choice 'CAP LS 302' "PASS $password")" "NICK n$iteration" \
                "USER $user 0 * :$(random_text 3)" 'CAP END' \
                "JOIN #$(random_word)" "PRIVMSG n$iteration :$(random_text)" QUIT
        fi
    done
}

record_xmpp() {
    declare_service MESSAGING Jabber 5222
    mkdir data
    cat >/etc/prosody/prosody.cfg.lua <<END
run_as_root = true; data_path = "/tmp/data"; c2s_ports = { $port }; modules_disabled = { "s2s" }
modules_enabled = { "roster", "saslauth", "tls", "disco", "ping" }
ssl = { key = "/tmp/key.pem", certificate = "/tmp/cert.pem" }
VirtualHost "$domain"
END
    prosodyctl --root register "$user" "$domain" "$password"
    start_server prosody -F
    for _ in $(list_iterations); do
        random_text | run_client go-sendxmpp -n -j "$domain:$port" -u "$user@$domain" -p "$password" "$user@$domain"
    done
}

record_zeromq() {
    declare_service MESSAGING ZeroMQ 5555
    start_server python3 /record/peers.py zeromq "$server_ip" "$port"
    for _ in $(list_iterations); do
        run_client python3 /record/peers.py zeromq "$client_ip" 0 "$server_ip" "$port"
    done
}

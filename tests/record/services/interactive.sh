# shellcheck shell=bash disable=SC2154

# Types a few commands, a key at a time.
type_commands() {
    local keys
    sleep 0.6
    keys=$(printf '%s\n' "$(random_choice id 'ls /' pwd date)" "echo $(random_word)" exit)$'\n'
    for ((i = 0; i < ${#keys}; i++)); do
        printf %s "${keys:i:1}"
        sleep "0.0$(random_int 2 9)"
    done
}

log_in() {
    install -d -o "$user" user/.ssh
    ssh-keygen -q -N '' -t ed25519 -f id
    dropbearconvert openssh dropbear id id.dropbear
    install -m 600 -o "$user" id.pub user/.ssh/authorized_keys
    for iteration in $(list_iterations); do
        if ((iteration % 3)); then
            type_commands | run_client ssh -tt -i id -p "$port" -o StrictHostKeyChecking=no \
                -o Compression="$(random_choice yes no)" \
                -o KexAlgorithms="$(random_choice +curve25519-sha256 curve25519-sha256 ecdh-sha2-nistp256)" \
                "$user@$domain"
        else
            run_client dbclient -y -y -i id.dropbear -p "$port" "$user@$domain" uptime
        fi
    done
}

record_openssh() {
    declare_service INTERACTIVE SSH 22
    mkdir /run/sshd
    start_server /usr/sbin/sshd -D -p "$port" -o StrictModes=no -o UsePAM=no -o DebianBanner="$(random_choice yes no)"
    log_in
}

record_dropbear() {
    declare_service INTERACTIVE SSH 22
    dropbearkey -t "$(random_choice ed25519 ecdsa)" -f host.key
    start_server dropbear -F -E -r host.key -p "$port"
    log_in
}

record_telnet() {
    declare_service INTERACTIVE Telnet 23
    start_server socat "TCP-LISTEN:$port,fork,reuseaddr" EXEC:/usr/sbin/telnetd,nofork
    for _ in $(list_iterations); do
        # A minus sign before the port makes the client negotiate options as it does on port 23.
        { sleep 0.7 && echo "$user" && sleep 0.4 && echo "$password" && type_commands; } |
            TERM=$(random_choice xterm vt100) run_client telnet -- "$domain" "$(random_choice "$port" "-$port")"
    done
}

record_vnc() {
    declare_service INTERACTIVE VNC 5900
    tigervncpasswd -f <<<"$password" >vnc.password
    start_server Xtigervnc :9 -rfbport "$port" -geometry 320x240 -desktop "$(random_text 3)" -rfbauth vnc.password \
        -SecurityTypes "$(random_choice None VncAuth VncAuth,TLSVnc)"
    for _ in $(list_iterations); do
        run_client vncsnapshot -quiet -allowblank -passwd vnc.password -encodings \
            "$(random_choice tight hextile zlib)" "$server_ip::$port" screen.jpg
    done
}

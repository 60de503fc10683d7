# shellcheck shell=bash disable=SC2034,SC2154
# Helpers for the services. A service is a function record_NAME: it calls declare_service and start_server, then
# runs commands with run_client, usually once for each of $(list_iterations).

random_choice() {
    shift $((SRANDOM % $#))
    echo "$1"
}

random_int() {
    echo $(($1 + SRANDOM % ($2 - $1 + 1)))
}

random_word() {
    random_choice alder birch cedar db eu-west finance gateway hub io juniper k8s lab-02 maple news office plant-floor \
        qa reporting sensors telemetry uplink vault warehouse x1 yard zone7
}

# random_text [MAX_WORDS]
random_text() {
    for _ in $(seq "$(random_int 1 "${1:-12}")"); do random_word; done | paste -sd' '
}

list_iterations() {
    seq "$iteration_count"
}

# declare_service LABEL APPLICATION PORT [SECONDARY_APPLICATION]: sets the variables of those names. Odd rounds use a
# random port. SECONDARY_APPLICATION labels the flows that do not use the port. A service whose rounds
# differ in kind, such as by codec, also sets $variant: each variant is its own group.
declare_service() {
    label=$1 application=$2 port=$3 secondary_application=${4:-$2}
    ((round % 2 == 0)) || port=$(random_int 1100 32000)
}

# start_server COMMAND...: starts a server, and waits until a socket listens on $port.
start_server() {
    "$@" <&0 &
    for _ in {1..300}; do
        [[ -z $(ss -Hltun "sport = $port") ]] || return 0
        sleep 0.2
    done
    echo "$1 does not listen on $port" >&2
    exit 1
}

# run_client COMMAND...: runs COMMAND in the client namespace for at most $timeout_seconds seconds.
run_client() {
    ip netns exec client timeout -k 1 "${timeout_seconds:-20}" "$@"
}

# Fills the directory "files" with f1 to f6, text and binary, small enough for the sample capture.
make_files() {
    mkdir -p files
    for i in 1 2 3; do
        random_text 150 >"files/f$i"
        head -c "$(random_int 200 $((i * iteration_count * 1500)))" /dev/urandom >"files/f$((i + 3))"
    done
    chmod -R a+rwX files
}

make_certificate() {
    openssl req -x509 -newkey "$1" -nodes -days 2 -subj "/CN=$domain" -addext "subjectAltName=DNS:$domain" \
        -keyout key.pem -out cert.pem 2>/dev/null
    chmod a+r key.pem
}

random_file() {
    echo "f$(random_int 1 6)"
}

server_ip=192.0.2.$(random_int 1 99)
client_ip=192.0.2.$(random_int 100 250)
domain=$(random_word).example.$(random_choice org com net)
user=$(random_choice ana bo carmen deepak elizabeth)
password=$(random_word)$SRANDOM

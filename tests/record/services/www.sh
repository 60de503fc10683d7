# shellcheck shell=bash disable=SC2154

fetch_urls() {
    local url
    make_files
    cat >nginx.conf <<END
daemon off; events {} http { gzip $(random_choice on off); server { listen $port $2; root /tmp/files; autoindex on;
ssl_certificate /tmp/cert.pem; ssl_certificate_key /tmp/key.pem; ssl_protocols TLSv1.2 TLSv1.3; } }
END
    mkdir /var/log/nginx
    start_server nginx -c /tmp/nginx.conf
    for iteration in $(list_iterations); do
        url=$1://$domain:$port/$(random_choice '' "$(random_file)" "$(random_file)?q=$(random_word)" \
            "$(random_word).html")
        case $((iteration % 4)) in
        0) run_client curl -sk --tls-max 1.2 -d "$(random_text 60)" "$url" ;;
        1) run_client curl -sk --compressed -A "Mozilla/5.0 ($(random_text))" -b "id=$(openssl rand -hex 40)" "$url" \
            "$url" ;;
        2) run_client wget -q --no-check-certificate -O- "$url" ;;
        3) run_client curl -sk "$url" ;;
        esac >/dev/null
    done
}

record_http() {
    declare_service WWW HTTP 80
    fetch_urls http ''
}

record_https() {
    declare_service WWW TLS 443
    fetch_urls https "$(random_choice ssl 'ssl http2')"
}

record_tls13() {
    declare_service WWW TLS 443
    make_files
    if ((round / 2 % 2)); then
        start_server gnutls-serv --http -p "$port" --x509certfile cert.pem --x509keyfile key.pem -a
    else
        start_server nghttpd -d files "$port" key.pem cert.pem
    fi
    for iteration in $(list_iterations); do
        case $((iteration % 3)) in
        0) printf 'GET / HTTP/1.0\r\n\r\n' | timeout_seconds=2 run_client gnutls-cli --insecure -p "$port" "$domain" \
            --alpn h2 --alpn http/1.1 --resume ;;
        1) printf 'GET / HTTP/1.0\r\n\r\n' | timeout_seconds=2 run_client openssl s_client -tls1_3 -alpn h2,http/1.1 \
            -groups "$(random_choice X25519 P-256 ffdhe8192:X25519)" -connect "$domain:$port" ;;
        2) timeout_seconds=2 run_client nghttp "https://$domain:$port/$(random_file)" ;;
        esac >/dev/null
    done
}

record_http2() {
    declare_service WWW HTTP2 8080
    make_files
    start_server nghttpd --no-tls -d files "$port"
    for _ in 1 2; do
        run_client nghttp "http://$domain:$port/$(random_file)"
        run_client curl -s --http2-prior-knowledge "http://$domain:$port/$(random_file)"
    done >/dev/null
}

record_quic() {
    declare_service WWW QUIC 443
    make_files
    start_server gtlsserver -q -d files "$server_ip" "$port" key.pem cert.pem
    for _ in $(list_iterations); do
        timeout_seconds=2 run_client gtlsclient -q --exit-on-all-streams-close "$domain" "$port" \
            "https://$domain/$(random_file)"
    done
}

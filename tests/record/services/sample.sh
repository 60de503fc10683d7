# shellcheck shell=bash disable=SC2154
# Sessions for the sample capture alone. No model is trained on them.

# A local server answers under the names of well-known services, so that the demo has services to show. The size of
# each response is in bytes.
record_sample_sites() {
    local site name size sites=(rr3.googlevideo.com:90000 ipv4-c001.1.oca.nflxvideo.net:60000
        download.windowsupdate.com:45000 audio4-ak.spotifycdn.com:25000 content.dropboxapi.com:20000
        en.wikipedia.org:9000 api.github.com:3000 web.whatsapp.com:1500)
    declare_service WWW TLS 443
    mkdir files /var/log/nginx
    cat >nginx.conf <<END
daemon off; events {} http { server { listen $port ssl http2; root /tmp/files;
ssl_certificate /tmp/cert.pem; ssl_certificate_key /tmp/key.pem; ssl_protocols TLSv1.3; } }
END
    start_server nginx -c /tmp/nginx.conf
    for site in "${sites[@]}"; do
        name=${site%:*} size=${site#*:}
        head -c "$size" /dev/urandom >"files/$name"
        chmod -R a+rX files
        run_client curl -sk --resolve "$name:$port:$server_ip" "https://$name/$name" >/dev/null
    done
}

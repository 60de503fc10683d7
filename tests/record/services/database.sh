# shellcheck shell=bash disable=SC2154

random_query() {
    random_choice 'SELECT 1' 'SELECT version()' "SELECT '$(random_text 40)'" \
        "SELECT table_name FROM information_schema.tables LIMIT $(random_int 1 60)"
}

record_postgresql() {
    declare_service DATABASE PostgreSQL 5432
    local bin=(/usr/lib/postgresql/*/bin) as=(setpriv --reuid postgres --regid postgres --clear-groups)
    echo "$password" >password
    install -m 600 -o postgres key.pem postgres.key
    "${as[@]}" "${bin[0]}/initdb" -N -U "$user" --pwfile password -A "$(random_choice trust md5 scram-sha-256)" data
    sed -i 's#127.0.0.1/32#all#' data/pg_hba.conf
    start_server "${as[@]}" "${bin[0]}/postgres" -D data -h "$server_ip" -p "$port" -k /tmp \
        --ssl="$(random_choice on off off)" --ssl_cert_file=/tmp/cert.pem --ssl_key_file=/tmp/postgres.key
    until "${bin[0]}/pg_isready" -h /tmp -p "$port"; do sleep 0.2; done
    for _ in $(list_iterations); do
        PGPASSWORD=$password run_client "${bin[0]}/psql" -c "$(random_query)" -c "$(random_query)" \
            "host=$domain port=$port user=$user dbname=postgres \
             application_name=$(random_word) sslmode=$(random_choice prefer disable)"
    done
}

record_mariadb() {
    declare_service DATABASE MySQL 3306
    mkdir data
    start_server mariadbd --no-defaults --user=root --datadir=/tmp/data --socket=/tmp/socket --port="$port" \
        --skip-grant-tables --skip-name-resolve --innodb=off --default-storage-engine=Aria \
        --ssl-cert=/tmp/cert.pem --ssl-key=/tmp/key.pem
    for _ in $(list_iterations); do
        run_client mariadb -h "$domain" -P "$port" -u "$(random_word)" "-p$password" \
            "$(random_choice --ssl --skip-ssl --skip-ssl)" \
            "$(random_choice --compress -s -s)" -e "$(random_query); $(random_query)"
    done
}

record_redis() {
    declare_service DATABASE RESP 6379
    start_server redis-server --port "$port" --protected-mode no --save ''
    for _ in $(list_iterations); do
        random_choice PING 'INFO memory' "GET $(random_word)" "SET $(random_word) '$(random_text 30)'" \
            "INCR n:$(random_word)" "LPUSH l:$(random_word) $(random_text)" "HGETALL h:$(random_word)" 'KEYS *' |
            run_client xargs redis-cli -h "$domain" -p "$port" -n "$(random_choice 0 0 1)" -r "$(random_int 1 4)" \
            -i 0.05
    done
}

record_memcached() {
    declare_service DATABASE Memcached 11211
    make_files
    start_server memcached -u root -p "$port"
    for _ in $(list_iterations); do
        (cd files && run_client "$(random_choice memccp memccat memcexist)" --servers="$domain:$port" "$(random_file)" \
            "$(random_file)")
        run_client memcstat --servers="$domain:$port" "$(random_choice --binary --server-version --analyze)"
    done >/dev/null
}

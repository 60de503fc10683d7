# shellcheck shell=bash disable=SC2154

record_dns() {
    declare_service SERVICES DNS 53
    start_server dnsmasq -k -p "$port" --no-resolv --local="/$domain/" --address="/$domain/$server_ip" \
        --mx-host="$domain"
    for _ in $(list_iterations); do
        run_client dig "@$server_ip" -p "$port" "$(random_choice +edns +noedns)" "$(random_word).$domain" \
            "$(random_choice A A AAAA MX)"
    done
}

record_ntp() {
    declare_service SERVICES NTP 123
    # -x and -Q do not adjust the system clock.
    start_server chronyd -d -x -u root "port $port" 'allow all' 'local stratum 3' 'cmdport 0'
    for _ in $(list_iterations); do
        run_client chronyd -Q -u root 'pidfile /run/client.pid' "server $server_ip port $port iburst maxsamples 1"
    done
}

record_snmp() {
    declare_service SERVICES SNMP 161
    start_server snmpd -f -C "--rocommunity=$user" "udp:$port"
    for _ in $(list_iterations); do
        run_client "$(random_choice snmpget snmpgetnext snmpwalk)" -v "$(random_choice 1 2c)" -c "$user" \
            "$server_ip:$port" ".1.3.6.1.2.1.1.$(random_int 1 6).0"
    done
}

record_ldap() {
    declare_service SERVICES LDAP 389
    echo 'include /etc/ldap/schema/core.schema' >slapd.conf
    start_server slapd -d0 -f slapd.conf -h "ldap://:$port"
    for _ in $(list_iterations); do
        run_client ldapsearch -x -H "ldap://$domain:$port" -s base -b '' "$(random_choice + '*' "$(random_word)")"
    done
}

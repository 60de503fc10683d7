# shellcheck shell=bash disable=SC2154

send_mail() {
    for _ in $(list_iterations); do
        if ((SRANDOM % 2)); then
            run_client swaks -S -s "$domain:$port" --helo "$(random_word).example" -f "$(random_word)@$domain" \
                -t "$user@$domain" --body "$(random_text 200)" "$(random_choice --pipeline --pipeline --tls-optional)"
        else
            printf 'Subject: %s\n\n%s\n' "$(random_text)" "$(random_text 300)" |
                run_client msmtp --host="$domain" --port="$port" --domain="$(random_word)" \
                --tls="$(random_choice on off off)" --tls-certcheck=off -f "$(random_word)@$domain" "$user@$domain"
        fi
    done
}

record_opensmtpd() {
    declare_service MAIL SMTP "$(random_choice 25 25 587)"
    make_certificate rsa:2048 # With OpenSSL 3, it cannot use an elliptic-curve key.
    install -m 600 key.pem smtpd.key
    cat >smtpd.conf <<END
pki mail cert "/tmp/cert.pem"
pki mail key "/tmp/smtpd.key"
listen on $server_ip port $port tls pki mail
action keep maildir
match from any for domain "$domain" action keep
END
    start_server smtpd -d -f smtpd.conf
    send_mail
}

record_aiosmtpd() {
    declare_service MAIL SMTP "$(random_choice 25 587)"
    start_server python3 -m aiosmtpd -n -l "$server_ip:$port" --tlscert cert.pem --tlskey key.pem --no-requiretls
    send_mail
}

serve_mailbox() {
    install -d -o "$user" user/Maildir{,/cur,/new,/tmp}
    for i in 1 2 3; do
        printf 'Subject: %s\n\n%s\n' "$(random_text)" "$(random_text 200)" | install -o "$user" /dev/stdin \
            "user/Maildir/new/$i"
    done
    cat >dovecot.conf <<END
protocols = $1
listen = $server_ip
log_path = /dev/stderr
state_dir = /run/dovecot-state
login_greeting = $(random_choice 'Dovecot ready.' 'Dovecot (Debian) ready.' "$domain $1 server ready")
disable_plaintext_auth = no
mail_location = maildir:~/Maildir
ssl_cert = </tmp/cert.pem
ssl_key = </tmp/key.pem
passdb {
  driver = static
  args = password=$password
}
userdb {
  driver = passwd
}
service $1-login {
  inet_listener $1 {
    port = $port
  }
}
END
    start_server dovecot -F -c dovecot.conf
}

record_imap() {
    declare_service MAIL IMAP 143
    serve_mailbox imap
    for _ in $(list_iterations); do
        if ((SRANDOM % 2)); then
            run_client curl -sk "$(random_choice --ssl -s -s)" -u "$user:$password" \
                "imap://$domain:$port/$(random_choice '' 'INBOX;UID=1')"
        else
            run_client python3 -c "import imaplib; m = imaplib.IMAP4('$domain', $port); m.login('$user', '$password')
m.select(); m.fetch('$(random_int 1 3)', '(RFC822)'); m.logout()"
        fi
    done
}

record_pop3() {
    declare_service MAIL POP3 110
    serve_mailbox pop3
    for _ in $(list_iterations); do
        case $((SRANDOM % 3)) in
        0) run_client curl -sk "$(random_choice --ssl -s)" -u "$user:$password" \
            "pop3://$domain:$port/$(random_choice '' 1 2)" ;;
        1) run_client mpop -q --host="$domain" --port="$port" --auth=user --user="$user" --keep=on --only-new=off \
            --passwordeval="echo $password" --delivery=mbox,/tmp/mbox ;;
        2) run_client python3 -c "import poplib; m = poplib.POP3('$domain', $port); m.user('$user')
m.pass_('$password'); m.stat(); m.retr(1); m.quit()" ;;
        esac
    done
}

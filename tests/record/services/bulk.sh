# shellcheck shell=bash disable=SC2154

transfer_by_ftp() {
    for _ in $(seq $((iteration_count / 2))); do
        case $((SRANDOM % 3)) in
        0) run_client curl -s "$(random_choice --disable-epsv -P- -s)" "ftp://$domain:$port/$(random_file)" ;;
        1) run_client wget -q -O- "ftp://$domain:$port/$(random_file)" ;;
        2) run_client lftp -c "open -p $port $domain; ls; cat $(random_file)" ;;
        esac >/dev/null
    done
}

record_vsftpd() {
    declare_service BULK FTP_CONTROL 21 FTP_DATA
    make_files
    chmod a-w files
    printf '%s\n' listen=YES "listen_port=$port" anon_root=/tmp/files secure_chroot_dir=/var/spool \
        seccomp_sandbox=NO isolate=NO isolate_network=NO >vsftpd.conf
    start_server vsftpd vsftpd.conf
    transfer_by_ftp
}

record_pyftpdlib() {
    declare_service BULK FTP_CONTROL 21 FTP_DATA
    make_files
    start_server python3 -m pyftpdlib -i "$server_ip" -p "$port" -d files
    transfer_by_ftp
}

record_rsync() {
    declare_service BULK RSYNC 873
    make_files
    printf '[%s]\npath = /tmp/files\nread only = no\n' "$user" >rsyncd.conf
    start_server rsync --daemon --no-detach --config rsyncd.conf --port "$port" <>/dev/null
    for iteration in $(list_iterations); do
        run_client rsync "$(random_choice -a -rz --list-only)" "rsync://$domain:$port/$user/" "copy$iteration"
    done
}

record_tftp() {
    declare_service BULK TFTP 69
    make_files
    start_server in.tftpd -L -4 -c -a ":$port" -s files
    for _ in $(seq $((iteration_count / 2))); do
        if ((SRANDOM % 2)); then
            run_client tftp -4 -m "$(random_choice binary ascii)" "$domain" "$port" -c get "$(random_file)"
        else
            run_client curl -s --tftp-blksize "$(random_choice 512 1024)" -o copy "tftp://$domain:$port/$(random_file)"
        fi
    done
}

record_git() {
    declare_service BULK Git 9418
    make_files
    git -C files init -q
    git -C files add .
    git -C files -c user.name="$user" -c user.email="$user@$domain" commit -qm "$(random_text)"
    start_server git daemon --export-all --base-path=/tmp --port="$port"
    for iteration in $(list_iterations); do
        run_client git -c protocol.version="$(random_choice 0 2)" "$(random_choice clone clone ls-remote)" \
            "git://$domain:$port/files" "c$iteration"
    done
}

record_samba() {
    declare_service BULK SMBv23 445
    make_files
    mkdir /run/samba /var/log/samba
    mount -t tmpfs tmpfs /var/lib/samba
    mkdir /var/lib/samba/private
    printf '[global]\nmap to guest = bad user\n[files]\npath = /tmp/files\nguest ok = yes\n' >smb.conf
    start_server smbd -F -s smb.conf -p "$port"
    for _ in $(list_iterations); do
        run_client smbclient -N -p "$port" -m "$(random_choice SMB2 SMB3_00 SMB3)" "//$domain/files" \
            -c "ls; get $(random_file)"
    done
}

record_uftp() {
    declare_service BULK UFTP 1044
    make_files
    mkdir received
    start_server uftpd -d -p "$port" -I wire0 -D /tmp/received
    for _ in 1 2; do
        timeout_seconds=6 run_client uftp -Y none -I wire1 -M "$server_ip" -p "$port" "files/$(random_file)"
    done
}

record_iperf3() {
    declare_service BULK iperf3 5201
    start_server iperf3 -s -4 -p "$port"
    for iteration in $(list_iterations); do
        local options=(-n "$(random_int 100 400)K" -P "$(random_choice 1 1 2)" "$(random_choice -4 -4 -R)")
        ((iteration % 3)) || options+=(-u -b "$(random_int 1 9)M")
        timeout_seconds=4 run_client iperf3 -c "$server_ip" -p "$port" "${options[@]}"
        sleep 0.3
    done
}

record_nfs() {
    declare_service BULK NFS 2049
    make_files
    mount -t tmpfs tmpfs /var/lib/nfs
    mkdir /run/ganesha
    cat >ganesha.conf <<END
NFS_CORE_PARAM { NFS_Port = $port; Protocols = 4; Bind_addr = $server_ip; Enable_NLM = false; Enable_RQUOTA = false; }
NFSV4 { Graceless = true; }
EXPORT { Export_Id = 1; Path = /$user; Pseudo = /$user; Access_Type = RW; Squash = None; FSAL { Name = MEM; } }
END
    start_server ganesha.nfsd -F -f ganesha.conf -L /dev/stderr
    for iteration in $(list_iterations); do
        timeout_seconds=3 run_client nfs-cp "files/$(random_file)" \
            "nfs://$server_ip/$user/copy$iteration?version=4&nfsport=$port"
    done
}

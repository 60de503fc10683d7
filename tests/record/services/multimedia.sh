# shellcheck shell=bash disable=SC2034,SC2154

record_sip() {
    declare_service MULTIMEDIA SIP 5060
    local transport
    transport=$(random_choice u1 u1 t1)
    start_server sipp -nostdin -sn uas -t "$transport" -i "$server_ip" -p "$port" >/dev/null
    for _ in $(list_iterations); do
        run_client sipp -nostdin -sn uac -t "$transport" -i "$client_ip" -p "$(random_int 1100 60000)" \
            -s "$(random_word)" -m 1 -d "$(random_int 50 500)" "$server_ip:$port" >/dev/null
    done
}

audio_codecs=('libopus -ar 48000' 'g722 -ar 16000' 'pcm_alaw -ar 8000' 'aac' 'libspeex -ar 16000' 'pcm_s16be -ar 16000'
    'libmp3lame' 'g726 -ar 8000 -b:a 32k')
video_codecs=('libx264 -preset veryfast' 'libvpx -deadline realtime' 'mpeg4' 'mpeg2video')

# select_codec INDEX: sets $stream_options to ffmpeg's input and encoder options. Indexes 8 to 11 are video codecs.
select_codec() {
    local text
    if (($1 < ${#audio_codecs[@]})); then
        text="anoisesrc=d=0.8:c=$(random_choice white pink brown) -ac 1 -c:a ${audio_codecs[$1]}"
    else
        text="testsrc2=d=0.4:s=$(random_choice 176x144 320x240) -c:v ${video_codecs[$1 - ${#audio_codecs[@]}]}"
    fi
    read -r -a stream_options <<<"-nostdin -loglevel error -re -f lavfi -i $text -threads 1"
}

record_rtp_ffmpeg() {
    declare_service MULTIMEDIA RTP 5004 RTCP
    port=$((port / 2 * 2)) variant=ffmpeg-$((round % 12))
    start_server socat -u "UDP-RECV:$port" /dev/null
    for _ in 1 2 3; do
        select_codec $((round % 12))
        run_client ffmpeg "${stream_options[@]}" -f rtp "rtp://$server_ip:$port?pkt_size=$(random_choice 1200 1372)"
    done
}

# Calls in both directions. Random bytes stand for the frames of the codecs that GStreamer can only packetize.
record_rtp_gstreamer() {
    declare_service MULTIMEDIA RTP 5004
    local tone='audiotestsrc wave=pink-noise is-live=true ! audioconvert ! audioresample' pipeline ports
    local noise='filesrc location=/dev/urandom' ptime='min-ptime=20000000 max-ptime=20000000'
    local pipelines=("$tone ! opusenc bitrate=$(random_int 12 64)000 ! rtpopuspay pt=$(random_choice 96 111)"
        "$noise blocksize=20 ! audio/G729,channels=1,rate=8000 ! rtpg729pay $ptime"
        "$noise blocksize=160 ! audio/G722,channels=1,rate=16000 ! rtpg722pay $ptime"
        "$noise blocksize=38 ! audio/x-iLBC,mode=20 ! rtpilbcpay pt=$(random_choice 97 102) $ptime"
        "$tone ! audio/x-raw,rate=8000 ! speexenc ! rtpspeexpay pt=$(random_int 97 110)"
        "videotestsrc is-live=true pattern=$(random_choice smpte ball) ! vp8enc deadline=1 ! rtpvp8pay mtu=1200")
    gst-inspect-1.0 udpsink >/dev/null # Builds the plugin registry.
    variant=gstreamer-$((round % 6))
    for _ in $(list_iterations); do
        read -r -a pipeline <<<"${pipelines[round % 6]} ! identity sleep-time=19000 eos-after=12 ! udpsink sync=false"
        ports=($((2 * $(random_int 2500 30000))) $((2 * $(random_int 2500 30000))))
        ((SRANDOM % 3 == 0)) ||
            timeout 4 gst-launch-1.0 -q "${pipeline[@]}" host="$client_ip" port="${ports[0]}" bind-port="${ports[1]}" &
        timeout_seconds=4 run_client gst-launch-1.0 -q "${pipeline[@]}" host="$server_ip" port="${ports[1]}" \
            bind-port="${ports[0]}"
    done
}

record_mpeg_ts() {
    declare_service MULTIMEDIA MPEG_TS 1234
    start_server socat -u "UDP-RECV:$port" /dev/null
    for iteration in 8 10 11; do
        select_codec "$iteration"
        run_client ffmpeg "${stream_options[@]}" -f mpegts "udp://$server_ip:$port?pkt_size=1316"
    done
}

record_rtmp() {
    declare_service MULTIMEDIA RTMP 1935
    for iteration in 3 8; do
        select_codec "$iteration"
        start_server ffmpeg -nostdin -loglevel error -listen 1 -i "rtmp://$server_ip:$port/live/$user" -c copy -f null -
        run_client ffmpeg "${stream_options[@]}" -f flv "rtmp://$server_ip:$port/live/$user"
        sleep 0.5
    done
}

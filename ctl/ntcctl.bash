# shellcheck shell=bash
# Completion for ntcctl. `ntcctl complete` generates the candidates from its command table.
_ntcctl() {
    mapfile -t COMPREPLY < <("$1" complete -- "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _ntcctl ntcctl

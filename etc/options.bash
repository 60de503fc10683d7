# bash-completion's _longopt takes the options from --help.
complete -F _longopt ntcd ntc-train ntc-train-mpi

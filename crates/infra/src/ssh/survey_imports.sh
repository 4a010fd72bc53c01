#!/bin/sh
# containerd_imports FILE: prints the files that a config.toml imports, directly or not, in the order in which they apply.
containerd_imports() (
  IFS='
'
  seen=$1
  while [ $# -gt 0 ]; do
    patterns=$(sed 's/#.*//' "$1" | tr '\r\n\t' '   ' | sed -n 's/^\(.* \)\{0,1\}imports *= *\[\([^]]*\)\].*/\2/p' |
      tr ',' '\n' | sed -n "s/^ *[\"']\(.*\)[\"'] *\$/\1/p")
    folder=${1%/*}
    shift
    cd "$folder" || continue
    # Unquoted, so that each line's wildcards are expanded.
    for path in $patterns; do
      path=$(realpath --no-symlinks -- "$path")
      if [ -f "$path" ] && ! printf '%s\n' "$seen" | grep -qxF -- "$path"; then
        seen=$seen$IFS$path
        set -- "$@" "$path"
        printf '%s\n' "$path"
      fi
    done
  done
)

#!/bin/sh
# Answers requests about the files below $1, one for each line of input. It only reads.
status() { stat -c '%a %u %g %Y' -- "$1"; }
while IFS= read -r line; do
  name=${line#* }
  path=$1$name
  case $line in
    # Reading the kernel's log would wait, and take its messages.
    *' /proc/kmsg') printf 'special ' ;;
    entry*)
      if [ -L "$path" ]; then
        printf 'link ' && readlink -- "$path"
      elif [ -d "$path" ]; then
        printf 'folder '
      elif [ -f "$path" ]; then
        # A node has thousands in /proc, and their times mean nothing.
        printf 'file ' && { [ "${name#/proc/}" != "$name" ] || status "$path"; }
      elif [ -e "$path" ]; then
        printf 'special '
      fi
      ;;
    status*) status "$path" ;;
    contents*) [ -f "$path" ] && head -c 262145 -- "$path" ;;
    names*) ls -A -- "$path" ;;
  esac 2>&1 </dev/null
  printf '%s %s\n' "$2" "$?"
done

#!/bin/sh
[ ! -e /var/lib/kubeplumb/joined ] || exit 0
mkdir -p /var/lib/kubeplumb
cat >"@SCRIPT@.$$" <<'SCRIPT'
set -euf
program=/usr/local/bin/kubeplumb
has() { echo "@DIGEST@  $1" | sha256sum --check --status 2>/dev/null; }
# It gives up on a server that is away or stalls, so that the next is tried.
fetch() { curl --fail --silent --show-error --noproxy '*' --connect-timeout 5 --speed-time 30 --speed-limit 1000 "$@"; }
for server in @SERVERS@; do
  if ! has $program && fetch --output $program.new "$server/@DIGEST@" && has $program.new; then
    chmod 755 $program.new
    mv $program.new $program
  fi
done
has $program || { echo "no control-plane node has kubeplumb for this machine yet" >&2; exit 1; }
exec $program node join <<'CONFIG'
@CONFIG@
CONFIG
SCRIPT
mv "@SCRIPT@.$$" '@SCRIPT@'
umask 022
cat >'/etc/systemd/system/@UNIT@' <<'UNIT'
[Unit]
Description=Joins this machine to its kubeplumb cluster
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
ExecStart=/bin/sh @SCRIPT@
Restart=on-failure
RestartSec=5

[Install]
WantedBy=multi-user.target
UNIT
systemctl enable --now --no-block '@UNIT@'

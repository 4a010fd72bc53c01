#!/bin/sh
# Written by kubeplumb. It may run at every boot.
set -eu
umask 077
id kubeplumb >/dev/null 2>&1 || useradd --create-home --home-dir /home/kubeplumb --shell /bin/sh --password '*' kubeplumb
echo 'kubeplumb ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/kubeplumb
mkdir -p /home/kubeplumb/.ssh
# From then on the agent keeps it in step with the cluster's signers.
[ -s /home/kubeplumb/.ssh/authorized_keys ] || echo '@KEYS@' >/home/kubeplumb/.ssh/authorized_keys
chown -R kubeplumb: /home/kubeplumb/.ssh
restorecon -R /home/kubeplumb 2>/dev/null || true

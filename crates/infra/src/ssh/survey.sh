#!/bin/sh
# survey ENDPOINT_HOST DATA_VOLUME: prints facts about this host, as `name value` lines. Changes nothing.
export LC_ALL=C
exec 2>/dev/null

# Puts the name before each line of the input, and ends the last one.
say() {
  sed "s/^/$1 /" | grep -a ''
}

echo "begin survey"
date +%s | say time
uname -n | say host-name
uname -m | say architecture
nproc | say cpus
sed -n 's/^MemTotal: *\([0-9]*\).*/\1/p' /proc/meminfo | say memory-kib
[ ! -d /run/systemd/system ] || echo "has systemd"
[ ! -e /sys/fs/cgroup/cgroup.controllers ] || echo "has cgroup-v2"
for program in apt-get dnf containerd ip; do
  ! command -v "$program" >/dev/null || echo "has $program"
done
containerd --version | cut -d' ' -f3 | say containerd-version
sed '1d; s/ .*//' /proc/swaps | say swap
cat /proc/net/tcp /proc/net/tcp6 | sed -n 's/^ *[0-9]*: [0-9A-F]*:\([0-9A-F]*\) [0-9A-F:]* 0A .*/\1/p' | say port

addresses() {
  ip -o -4 address show scope global "$@" | sed 's/.* inet \([0-9.]*\).*/\1/'
}
addresses | say address
ip -4 route show scope link | sed 's/ .*//' | say network
! ip -6 address show scope global | grep -q inet6 || echo "has ipv6"
link=$(ip -4 route show default | sed -n '1s/.* dev \([^ ]*\).*/\1/p')
[ -z "$link" ] || addresses dev "$link" | say default-address
[ -z "$1" ] || getent hosts "$1" >/dev/null || echo "lacks endpoint"

grep . /var/lib/kubeplumb/owner | say owner
for path in /etc/kubernetes/kubelet.conf /etc/kubernetes/admin.conf /etc/kubernetes/pki/ca.crt \
  /etc/kubernetes/manifests/kube-apiserver.yaml /var/lib/etcd/member; do
  [ ! -e "$path" ] || echo "cluster-file $path"
done
for path in /etc/cni/net.d/*.conf /etc/cni/net.d/*.conflist /etc/cni/net.d/*.json; do
  [ ! -e "$path" ] || echo "network-file ${path##*/}"
done
for folder in /usr/local/sbin /usr/local/bin /usr/sbin /usr/bin; do
  "$folder/kubeadm" version --output short | sed "s|^v|$folder/kubeadm |" | say program
done
/usr/bin/kubelet --version | sed 's|^.* v|/usr/bin/kubelet |' | say program
grep -a . /etc/containerd/config.toml | say containerd-config
number=0
containerd_imports /etc/containerd/config.toml | while IFS= read -r path; do
  number=$((number + 1))
  printf 'containerd-import %s\n' "$path"
  grep -a . "$path" | say "containerd-import-$number"
done
sed -n 's/^PLATFORM_ID=.*platform:el\([0-9]*\).*/\1/p' /etc/os-release | say enterprise-linux
for plugin in loopback bridge host-local portmap; do
  [ -e "/opt/cni/bin/$plugin" ] || [ -e "/usr/libexec/cni/$plugin" ] || [ -e "/usr/lib/cni/$plugin" ] ||
    echo "lacks-plugin $plugin"
done

if systemctl is-active --quiet firewalld.service; then
  firewall-cmd --get-default-zone | say firewalld-default
  firewall-cmd --list-all-zones | say firewalld
fi
ufw status verbose | say ufw

root=/var/lib/kubelet
[ -d "$root" ] || root=/var/lib
for column in TARGET FSTYPE OPTIONS; do
  findmnt --noheadings --output "$column" --target "$root" | tail -n 1 | say "volumes-$column"
done

if [ -b "$2" ]; then
  size=$(blockdev --getsize64 "$2") end=16777216
  echo "device-bytes $size"
  wipefs --no-act --noheadings --output TYPE "$2" | say device-holds
  blkid --probe --output value --match-tag LABEL "$2" | say device-label
  lsblk --noheadings --raw --output MOUNTPOINT "$2" | grep . | say device-mounted
  lsblk --noheadings --raw --output NAME "$2" | sed 1d | say device-holds
  for start in 0 $((size > end ? size - end : 0)); do
    dd if="$2" bs=1M iflag=skip_bytes,count_bytes skip="$start" count="$end" | tr -d '\0' | head -c 1 | wc -c |
      sed -n 's/^1$/data/p' | say device-holds
  done
fi
echo "end survey"

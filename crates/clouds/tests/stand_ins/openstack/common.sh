# shellcheck shell=bash disable=SC2034
# Paths and names that every script shares. The caller sets HERE.

BASE=$(realpath --canonicalize-missing "${KUBEPLUMB_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kubeplumb}/openstack")
VENV=$BASE/venv
DEBS=$BASE/debs
# A stopped cloud with its tables and fixtures. Every test's cloud starts as a copy of it.
SEED=$BASE/seed-$(cat "$HERE"/{populate.py,requirements.txt,seed.sh} | md5sum | cut -c1-10)

PASSWORD=test-only
AUTH_URL=http://127.0.0.1:5000/v3
# One for each availability zone; populate.py names them too.
COMPUTE_HOSTS=(fake1 fake2)

say() {
  echo "openstack: $*" >&2
}

die() {
  say "$*"
  exit 1
}

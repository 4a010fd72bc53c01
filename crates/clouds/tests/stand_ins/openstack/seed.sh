# shellcheck shell=bash
# Builds a cloud from nothing and stops it. `install` runs this in namespaces of its own.
set -euo pipefail
HERE=$(dirname "$(realpath "$0")")
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$HERE/common.sh"
RUN=$SEED
# shellcheck source-path=SCRIPTDIR source=services.sh
source "$HERE/services.sh"

nova_manage() {
  nova-manage --config-file "$ETC/nova/nova.conf" "$@"
}

keystone_manage() {
  keystone-manage --config-file "$ETC/keystone.conf" "$@"
}

# In two lanes, because this is the slowest step.
create_tables() {
  local first second
  populate databases
  {
    keystone_manage db_sync
    keystone_manage fernet_setup --keystone-user root --keystone-group root
    keystone_manage bootstrap --bootstrap-password "$PASSWORD" --bootstrap-region-id RegionOne \
      --bootstrap-public-url "$AUTH_URL" --bootstrap-internal-url "$AUTH_URL"
    glance-manage --config-file "$ETC/glance-api.conf" db sync
    placement-manage --config-file "$ETC/placement.conf" db sync
    heat-manage --config-file "$ETC/heat.conf" db_sync
    cinder-manage --config-file "$ETC/cinder.conf" db sync
    octavia-db-manage --config-file "$ETC/octavia.conf" upgrade head
  } >"$LOG/tables-1.log" 2>&1 &
  first=$!
  {
    populate neutron-tables
    nova_manage api_db sync
    nova_manage cell_v2 map_cell0 --database_connection "$(database_url nova_cell0)"
    nova_manage cell_v2 create_cell --name cell1
    nova_manage db sync
  } >"$LOG/tables-2.log" 2>&1 &
  second=$!
  wait "$first" || die "creating tables failed: $(tail -n 30 "$LOG/tables-1.log")"
  wait "$second" || die "creating tables failed: $(tail -n 30 "$LOG/tables-2.log")"
}

configure
cd "$RUN"
say "creating the databases"
start_mariadb
start_rabbitmq
wait_until listens 3306
create_tables

say "creating the fixtures"
start_keystone
start_resource_apis
wait_until listens 5000
populate identity
start_nova_workers
wait_until listens 9292 9696 8774
populate hosts
# A host can join a zone only after it has been mapped to the cell.
nova_manage cell_v2 discover_hosts >"$LOG/discover-hosts.log" 2>&1
populate fixtures
kill "${PIDS[mariadb]}"
wait "${PIDS[mariadb]}"

# shellcheck shell=bash
# Starts the services of the cloud in RUN. They end with the caller, which is the first process of a PID namespace.

(($$ == 1)) || die "this needs a PID namespace of its own"
export PATH=$VENV/bin:$DEBS/usr/lib/erlang/bin:/usr/sbin:/usr/bin:/sbin:/bin
[[ -z $(ip route show default) ]] || die "this needs a network namespace with no route out"
ip link set lo up

ETC=$RUN/etc
LOG=$RUN/log
# shellcheck source-path=SCRIPTDIR source=configure.sh
source "$HERE/configure.sh"

export LANG=C.UTF-8
export HOME=$RUN/home
export TMPDIR=$RUN/tmp
export PYTHONPATH=$RUN/python
# Import nothing from this folder, or Python writes its cache here.
export PYTHONSAFEPATH=1
export OS_CLIENT_CONFIG_FILE=$RUN/clouds.yaml

# The WSGI applications find their configuration through the environment.
export OS_KEYSTONE_CONFIG_DIR=$ETC
export OS_KEYSTONE_CONFIG_FILES=keystone.conf
export OS_NEUTRON_CONFIG_DIR=$ETC
export OS_NEUTRON_CONFIG_FILES=neutron.conf
export OS_GLANCE_CONFIG_DIR=$ETC
export OS_PLACEMENT_CONFIG_DIR=$ETC
export OS_HEAT_CONFIG_DIR=$ETC
export OS_NOVA_CONFIG_DIR=$ETC/nova
export OS_NOVA_DISABLE_EVENTLET_PATCHING=true

declare -A PIDS

# start NAME CMD...
start() {
  local name=$1
  shift
  "$@" >"$LOG/$name.log" 2>&1 </dev/null &
  PIDS[$name]=$!
}

# serve NAME MODULE PORT [ARG...]
serve() {
  local name=$1
  shift
  start "$name" python "$HERE/serve.py" "$@"
}

# wait_until CMD...: gives up as soon as a service has ended.
wait_until() {
  local name
  local deadline=$((SECONDS + 600))
  until "$@" 2>/dev/null; do
    for name in "${!PIDS[@]}"; do
      kill -0 "${PIDS[$name]}" 2>/dev/null || die "$name has ended: $(tail -n 30 "$LOG/$name.log")"
    done
    ((SECONDS < deadline)) || die "gave up waiting for: $*"
    sleep 0.2
  done
}

listens() {
  local port
  for port; do
    (: <>"/dev/tcp/127.0.0.1/$port") || return
  done
}

populate() {
  python "$HERE/populate.py" "$@"
}

start_mariadb() {
  # Without grant tables there is nothing to initialise; the abstract socket
  # keeps that open door inside the namespace. Not syncing is faster.
  start mariadb env LD_LIBRARY_PATH="$DEBS/usr/lib/$(uname -m)-linux-gnu" \
    "$DEBS/usr/sbin/mariadbd" --no-defaults --user=root \
    --basedir="$DEBS/usr" --datadir="$RUN/mariadb" \
    --bind-address=127.0.0.1 --socket=@mariadb \
    --skip-grant-tables --skip-name-resolve \
    --max-connections=500 --character-set-server=utf8 \
    --innodb-file-per-table=0 --innodb-log-file-size=16M \
    --innodb-flush-log-at-trx-commit=0 --innodb-flush-method=nosync --debug-no-sync
}

start_rabbitmq() {
  start epmd epmd -address 127.0.0.1
  wait_until listens 4369
  # One scheduler that does not spin leaves the cores to the services.
  start rabbitmq env \
    ERL_EPMD_ADDRESS=127.0.0.1 \
    RABBITMQ_NODENAME=rabbit@localhost \
    RABBITMQ_CONFIG_FILE="$ETC/rabbitmq.conf" \
    RABBITMQ_MNESIA_BASE="$RUN/rabbitmq/db" \
    RABBITMQ_LOG_BASE="$RUN/rabbitmq/log" \
    RABBITMQ_ENABLED_PLUGINS_FILE="$RUN/rabbitmq/plugins" \
    RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="+S 1 +sbwt none -kernel inet_dist_use_interface {127,0,0,1}" \
    "$DEBS/usr/lib/rabbitmq/bin/rabbitmq-server"
}

start_keystone() {
  serve keystone keystone.wsgi.api 5000
}

# These need only the database.
start_resource_apis() {
  serve placement placement.wsgi.api 8778
  serve glance glance.wsgi.api 9292
  serve neutron neutron.wsgi.api 9696
  serve nova-api nova.wsgi.osapi_compute 8774
}

start_nova_workers() {
  local host
  # Nova gives up at start unless Placement is listed and answers.
  wait_until listens 5000 5672 8778
  start nova-conductor nova-conductor --config-file "$ETC/nova/nova.conf"
  for host in "${COMPUTE_HOSTS[@]}"; do
    start "nova-compute-$host" nova-compute --config-file "$ETC/$host.conf"
  done
}

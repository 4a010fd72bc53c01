//! keepalived gives `controlPlane.virtualIP` to one host whose API server is ready.

use kubeplumb_protocol::endpoint::API_PORT;
use kubeplumb_protocol::virtual_ip::UNIT;
use kubeplumb_protocol::{Bundle, Probe, Reader, sha256};
use kubeplumb_spec::Spec;

use crate::draft::Draft;

const CONFIGURATION: &str = "/etc/kubernetes/kubeplumb/keepalived.conf";
const START: &str = "/etc/kubernetes/kubeplumb/keepalived.sh";
/// A bundle holds no links, which is how `systemctl enable` would do it.
const AT_BOOT: &str = "/etc/systemd/system/multi-user.target.d/kubeplumb-virtual-ip.conf";

pub fn render(draft: &mut Draft, spec: &Spec) {
    let Some(address) = spec.virtual_ip else { return };
    // Neighbouring addresses get different IDs. The password is no secret: it keeps apart routers that share an ID.
    let (id, password) = (u32::from(address) % 255 + 1, sha256(address.to_string()));
    let configuration = format!(
        r#"global_defs {{
  enable_script_security
  script_user root
}}
vrrp_script api_server {{
  script "/usr/bin/curl -q -fsk --noproxy 127.0.0.1 -m 3 -o /dev/null https://127.0.0.1:{API_PORT}/readyz"
  interval 1
  timeout 4
  fall 2
  rise 2
  init_fail
}}
vrrp_instance api {{
  interface LINK
  state BACKUP
  nopreempt
  virtual_router_id {id}
  advert_int 1
  authentication {{
    auth_type PASS
    auth_pass {password:.8}
  }}
  virtual_ipaddress {{
    {address}/32
  }}
  track_script {{
    api_server
  }}
}}
"#
    );
    // A group has one bundle, and its hosts may name their links differently.
    let start = format!(
        r#"link=$(ip -4 route show match {address} scope link | sed -n '1s/.* dev \([^ ]*\).*/\1/p')
[ -n "$link" ] || {{ echo "error: the virtualIP {address} is in no network of this host" >&2; exit 1; }}
cd "$RUNTIME_DIRECTORY" || exit
sed "s/LINK/$link/" {CONFIGURATION} >keepalived.conf
exec keepalived --dont-fork --log-console --no-syslog --vrrp \
  --use-file="$PWD/keepalived.conf" --pid="$PWD/main.pid" --vrrp_pid="$PWD/vrrp.pid"
"#
    );
    let unit = format!(
        "[Unit]\nDescription=The API's virtual address\nWants=network-online.target\nAfter=network-online.target\n\
         StartLimitIntervalSec=0\n\n\
         [Service]\nExecStart=/bin/sh {START}\nRuntimeDirectory=kubeplumb-virtual-ip\nKillMode=mixed\n\
         Restart=always\nRestartSec=2\n"
    );
    let reader = Reader::Unit(UNIT.into());
    for (path, text) in [
        (CONFIGURATION, configuration),
        (START, start),
        (&format!("/etc/systemd/system/{UNIT}"), unit),
        (AT_BOOT, format!("[Unit]\nWants={UNIT}\n")),
    ] {
        draft.generate(path, &text, Some(reader.clone()));
    }
    draft.declare_in((CONFIGURATION, &reader), Bundle::VIRTUAL_IP.into(), address.to_string().into(), Probe::VirtualIp);
}

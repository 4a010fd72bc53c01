use crate::Proxy;
use crate::findings::{Findings, Problem};
use crate::formats::{Format, URL, WORD};
use crate::shape::{Record, Shape};
use crate::tree::Item;

const PROXY_URL: Format = URL.vetted(|url| {
    url.contains('@').then(|| {
        Problem::secret(
            "set the variable in a drop-in for containerd.service instead: \
             declare it under `files`, with `secretFrom` and `restart: [containerd]`",
        )
    })
});
const HOSTS: Format = Format::new("hosts, domains or ranges with commas between", ".example.com", |text| {
    hosts(text).all(|host| WORD.check(host).is_ok())
});

pub fn shape() -> Record {
    Record::new("a key of `proxy`")
        .described("http", Shape::Text(&PROXY_URL), "The proxy for http URLs.")
        .described("https", Shape::Text(&PROXY_URL), "The proxy for https URLs.")
        .described("noProxy", Shape::one_or_list(Shape::Text(&HOSTS)), "Reached directly, as the cluster itself is.")
}

pub fn read(proxy: &Item, findings: &mut Findings) -> Option<Proxy> {
    if proxy.get("http").or(proxy.get("https")).is_none() {
        let problem = Problem::new("missing-key", "has no effect without a proxy", "add `http` or `https`");
        findings.refuse("proxy.noProxy", &proxy.get("noProxy")?.at, problem);
    }
    let url = |key| proxy.text_of(key).map(str::to_owned);
    let no_proxy = proxy.items_of("noProxy").iter().filter_map(Item::text).flat_map(hosts).map(str::to_owned).collect();
    Some(Proxy { http: url("http"), https: url("https"), no_proxy })
}

fn hosts(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|host| !host.is_empty())
}

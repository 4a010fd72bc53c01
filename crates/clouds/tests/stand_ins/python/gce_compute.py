"""What Compute Engine does with the resources that kubeplumb uses. Each is kept under its path."""

import copy
import itertools
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from ipaddress import ip_network
from typing import Any

from gce_discovery import Json, Refused, require
from serving import faults

ROOT = "https://www.googleapis.com/compute/v1/"
PROJECT, REGION = "projects/example-project", "us-central1"
LINK = re.compile(r"(projects/[^/]+/(?:global|regions/[^/]+|zones/[^/]+)/\w+/[-/\w]+)$")
resources: dict[str, Json] = {}
# By the path of a managed or an unmanaged group: its machines' paths.
members: dict[str, list[str]] = {}
newest_of_family: dict[str, Json] = {}
accounts: set[str] = set()
numbers = itertools.count(2)


def path_of(link: str) -> str:
    return link.removeprefix(ROOT)


def get(link: str) -> Json:
    if path_of(link) in newest_of_family:
        return newest_of_family[path_of(link)]
    if path_of(link) not in resources:
        raise Refused(404, "notFound", f"The resource '{path_of(link)}' was not found")
    return resources[path_of(link)]


def within(collection: str) -> list[Json]:
    return [it for path, it in sorted(resources.items()) if path.rpartition("/")[0] == collection]


def with_full_links(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: with_full_links(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_full_links(item) for item in value]
    return ROOT + value if isinstance(value, str) and LINK.match(value) else value


def links_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from links_in(item)
    elif isinstance(value, str) and value.startswith(ROOT):
        yield path_of(value)


def address(subnetwork: str | None) -> str:
    within = ip_network(get(subnetwork)["ipCidrRange"] if subnetwork else "203.0.113.0/24")
    return str(within[2 + next(numbers) % 250])


def put(collection: str, body: Json) -> Json:
    path, number = f"{collection}/{body['name']}", next(numbers)
    made = with_full_links(body) | {"selfLink": ROOT + path, "id": str(10**17 + number), "fingerprint": str(number)}
    made["creationTimestamp"] = datetime.now(UTC).isoformat()
    if "/zones/" in collection:
        made["zone"] = collection.rpartition("/")[0].replace("projects/", ROOT + "projects/")
    resources[path] = made
    return made


def insert(collection: str, body: Json, template: str | None = None) -> None:
    path, kind = f"{collection}/{body['name']}", collection.rpartition("/")[2]
    if path in resources:
        raise Refused(409, "alreadyExists", f"The resource '{path}' already exists")
    if faults.fails(kind):
        raise Refused(403, "QUOTA_EXCEEDED", f"The limit of {kind} has been reached")
    body = with_full_links((copy.deepcopy(get(template)["properties"]) if template else {}) | body)
    for link in links_in(body):
        get(link)
    if kind == "subnetworks":
        for other in filter(lambda it: it["network"] == body["network"], within(collection)):
            require(not ip_network(other["ipCidrRange"]).overlaps(ip_network(body["ipCidrRange"])), "ranges overlap")
            require("role" not in body or "role" not in other, "there is an active proxy-only subnetwork")
    elif kind == "addresses":
        body["address"] = body.get("address") or address(body.get("subnetwork"))
    elif kind == "disks":
        body["status"] = "READY"
    elif kind == "forwardingRules" and not body.get("IPAddress", "").startswith(ROOT):
        body["IPAddress"] = body.get("IPAddress") or address(body.get("subnetwork"))
    elif kind == "forwardingRules":
        require("target" not in body or proxies_of(body["network"]), "a proxy-only subnetwork is required")
        body["uses"], body["IPAddress"] = body["IPAddress"], get(body["IPAddress"])["address"]
        body["proxies"] = proxies_of(body.get("network"))
    elif kind == "instances":
        require(all(it["email"] in accounts for it in body.get("serviceAccounts", [])), "no such service account")
        interface = body["networkInterfaces"][0]
        interface["networkIP"] = address(interface["subnetwork"])
        for access in interface.get("accessConfigs", []):
            access["natIP"] = address(None)
        body["status"] = "RUNNING"
        for number, disk in enumerate(body["disks"]):
            make_disk(disk, collection.replace("/instances", "/disks"), body["name"] + f"-{number}" * number)
    put(collection, body)
    if kind.startswith("instanceGroup"):
        members[path] = []
        resize(path, body.get("targetSize", 0))


def make_disk(attached: Json, collection: str, name: str) -> None:
    wanted = attached.pop("initializeParams")
    source = {"sourceImage": get(wanted["sourceImage"])["selfLink"]} if "sourceImage" in wanted else {}
    attached |= {"source": put(collection, {"name": name} | source)["selfLink"], "diskSizeGb": wanted["diskSizeGb"]}


def discard(path: str) -> None:
    for disk in resources.pop(path, {}).get("disks", []):
        del resources[path_of(disk["source"])]


def proxies_of(network: str | None) -> list[str]:
    return [it["selfLink"] for it in resources.values() if "role" in it and it["network"] == network]


def resize(path: str, size: int) -> None:
    manager, machines = resources[path], members[path]
    if "targetSize" not in manager:
        return
    manager["targetSize"] = size
    while len(machines) > size:
        discard(machines.pop())
    while len(machines) < size:
        machines.append(f"{path_of(manager['zone'])}/instances/{manager['baseInstanceName']}-{next(numbers):04x}")
    for machine in machines:
        if machine not in resources and not faults.fails("capacity"):
            collection, _, name = machine.rpartition("/")
            insert(collection, {"name": name}, manager["instanceTemplate"])


def delete(path: str) -> None:
    get(path)
    for other, body in resources.items():
        if other != path and path in links_in(body):
            raise Refused(400, "resourceInUseByAnotherResource", f"'{path}' is already being used by '{other}'")
    if path in members:
        resize(path, 0)
        del members[path]
    discard(path)
    for group, machines in members.items():
        if path in machines and "targetSize" not in resources[group]:
            machines.remove(path)


def managed_instances(path: str) -> list[Json]:
    resize(path, get(path)["targetSize"])
    errors = {"errors": {"errors": [{"code": "QUOTA_EXCEEDED", "message": "The limit of CPUs has been reached"}]}}
    failing = {"currentAction": "CREATING", "lastAttempt": errors}
    return [
        {"instance": ROOT + it} | ({"currentAction": "NONE"} if it in resources else failing) for it in members[path]
    ]


def change(action: str, path: str, query: Json, body: Json) -> None:
    """`path` is the resource's, or for an insert its collection's."""
    if action == "insert":
        insert(path, body, query.get("sourceInstanceTemplate"))
    elif action == "delete":
        delete(path)
    elif action == "patch":
        require("backends" not in body or body["fingerprint"] == get(path)["fingerprint"], "the fingerprint is stale")
        get(path).update(with_full_links(body), fingerprint=str(next(numbers)))
    elif action == "resize" and "/disks/" in path:
        get(path)["sizeGb"] = body["sizeGb"]
    elif action == "attachDisk":
        require(get(body["source"])["zone"] == get(path)["zone"], "the disk is in another zone")
        get(path)["disks"].append(with_full_links(body))
        get(body["source"])["users"] = [ROOT + path]
    elif action == "detachDisk":
        (disk,) = (it for it in get(path)["disks"] if it.get("deviceName") == query["deviceName"])
        get(path)["disks"].remove(disk)
        del get(disk["source"])["users"]
    elif action == "resize":
        resize(path, int(query["size"]))
    elif action == "setInstanceTemplate":
        require(get(path)["updatePolicy"]["type"] == "OPPORTUNISTIC", "this would replace machines")
        get(path)["instanceTemplate"] = get(body["instanceTemplate"])["selfLink"]
    elif action == "addInstances":
        for machine in (get(it["instance"]) for it in body["instances"]):
            require(machine["zone"] == get(path)["zone"], "the machine is in another zone")
            require(path_of(machine["selfLink"]) not in members[path], "the machine is already a member")
            members[path].append(path_of(machine["selfLink"]))
    elif action == "deleteInstances":
        for gone in map(path_of, body["instances"]):
            members[path].remove(gone)
            discard(gone)
            get(path)["targetSize"] -= 1
    else:
        raise NotImplementedError(action)


def seed() -> None:
    for zone in [f"{REGION}-{letter}" for letter in "abcf"] + ["europe-west1-b"]:
        put(f"{PROJECT}/zones", {"name": zone, "region": f"{PROJECT}/regions/{zone[:-2]}"})
        put(f"{PROJECT}/zones/{zone}/diskTypes", {"name": "pd-balanced"})
        for name in ["e2-standard-2", "e2-standard-4"]:
            put(f"{PROJECT}/zones/{zone}/machineTypes", {"name": name})
    for project, name, family in [(PROJECT, "debian-13", "own"), ("projects/debian-cloud", "debian-12-v1", "debian-12")]:
        image = {"name": name, "family": family, "diskSizeGb": "10", "architecture": "X86_64"}
        newest_of_family[f"{project}/global/images/family/{family}"] = put(f"{project}/global/images", image)
    network = put(f"{PROJECT}/global/networks", {"name": "default", "autoCreateSubnetworks": True})["selfLink"]
    for region, cidr in [(REGION, "10.128.0.0/20"), ("europe-west1", "172.31.252.0/22")]:
        subnetwork = {"name": "default", "network": network, "ipCidrRange": cidr, "purpose": "PRIVATE"}
        put(f"{PROJECT}/regions/{region}/subnetworks", subnetwork)

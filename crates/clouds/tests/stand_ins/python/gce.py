"""Google's APIs on loopback: tokens, operations, paged lists, the project's policy and faults."""

import json
import re
import uuid
from pathlib import Path

import gce_compute as compute
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from gce_compute import PROJECT, ROOT, accounts, members, resources
from gce_discovery import Json, Refused, check, require
from serving import control, faults, judged, serve
from werkzeug import Request, Response

ANOTHERS = {"role": "roles/compute.viewer", "members": ["user:a@example.com"], "condition": {"expression": "true"}}
policy: Json = {"version": 3, "etag": "0", "bindings": [ANOTHERS]}
roles: dict[str, Json] = {}
tokens: set[str] = set()
operations: dict[str, Json] = {}
# The machine that the metadata service speaks for. Its token is its link.
here: Json = {}
# The methods whose permission has another name.
VERBS = {"insert": "create", "patch": "update", "wait": "get", "addInstances": "update", "listInstances": "list"}


def field_of(item: Json, field: str) -> str:
    kind, _, label = field.partition(".")
    return str(item.get(kind, {}).get(label, "") if label else item[kind])


def page(items: list[Json], query: Json, key: str = "items") -> Json:
    if query.get("filter"):
        field, pattern = query["filter"].split(" eq ")
        items = [it for it in items if re.fullmatch(pattern, field_of(it, field))]
    start = int(query.get("pageToken", 0))
    end = start + faults.page
    more = {"nextPageToken": str(end)} if len(items) > end else {}
    return {key: items[start:end]} | more if items else {}


def aggregated(path: str, query: Json) -> Json:
    project, kind = path.split("/aggregated/")
    listed = page([it for at, it in resources.items() if re.fullmatch(f"{project}/.*/{kind}/[^/]+", at)], query)
    scopes: Json = {"regions/asia-east1": {"warning": {"code": "NO_RESULTS_ON_PAGE"}}}
    for item in listed.get("items", []):
        scopes.setdefault("/".join(item["selfLink"].split("/")[-4:-2]), {kind: []})[kind].append(item)
    return listed | {"items": scopes}


def operate(action: str, path: str, query: Json, body: Json) -> Json:
    """Its outcome is told only to one who waits."""
    name = f"operation-{uuid.UUID(query['requestId']) if 'requestId' in query else uuid.uuid4()}"
    scope = re.findall(r"projects/[^/]+/(?:global|\w+/[^/]+)", path)[0]
    link = f"{ROOT}{scope}/operations/{name}"
    begun = {"name": name, "selfLink": link, "targetLink": ROOT + path, "status": "RUNNING"}
    if name not in operations:
        operations[name] = begun | {"status": "DONE"}
        try:
            compute.change(action, path, query, body)
        except Refused as refusal:
            status, code, message = refusal.args
            if not code.isupper():
                raise
            operations[name] |= {
                "httpErrorStatusCode": status,
                "error": {"errors": [{"code": code, "message": message}]},
            }
    return begun


def call_compute(action: str, path: str, query: Json, body: Json) -> Json:
    path = path.split("/", 2)[2].removesuffix(f"/{action}")
    match action:
        case "get" | "wait" if "/operations/" in path:
            return operations[path.rpartition("/")[2]]
        case "get" | "getFromFamily":
            return compute.get(path)
        case "list":
            return page(compute.within(path), query)
        case "aggregatedList":
            return aggregated(path, query)
        case "listManagedInstances":
            return page(compute.managed_instances(path), query, "managedInstances")
        case "listInstances":
            return page([{"instance": ROOT + it} for it in members[path]], query)
    return operate(action, path, query, body)


def call_roles(action: str, path: str, body: Json) -> Json:
    if action == "create":
        require(re.fullmatch(r"[\w.]{3,64}", body["roleId"]), "the role's ID is not valid")
        roles[f"{path}/{body['roleId']}"] = body["role"]
        return {}
    name = path.removesuffix(":undelete")
    if name not in roles:
        raise Refused(404, "notFound", "The role was not found")
    roles[name] |= {"patch": body, "undelete": {"deleted": False}}.get(action, {})
    return roles[name]


def call_iam(action: str, path: str, _query: Json, body: Json) -> Json:
    if "/roles" in path:
        return call_roles(action, path.removeprefix("v1/"), body)
    email = path.rpartition("/")[2]
    if action == "create":
        require(re.fullmatch("[a-z][-a-z0-9]{4,28}[a-z0-9]", body["accountId"]), "the account's ID is not valid")
        accounts.add(f"{body['accountId']}@example-project.iam.gserviceaccount.com")
    elif action == "setIamPolicy":
        if body["policy"]["etag"] != policy["etag"]:
            raise Refused(409, "aborted", "There were concurrent policy changes")
        require(ANOTHERS in body["policy"]["bindings"] and body["policy"]["version"] == 3, "a binding would be lost")
        for role in (it["role"] for it in body["policy"]["bindings"]):
            require(role.startswith("roles/") or role in roles, "there is no such role")
        policy.update(body["policy"], etag=uuid.uuid4().hex)
    elif action != "getIamPolicy" and email not in accounts:
        raise Refused(404, "notFound", "Unknown service account")
    elif action == "delete":
        accounts.remove(email)
    return policy if action.endswith("Policy") else {}


def metadata(path: str) -> Response:
    answers = {
        "project/project-id": "example-project",
        "instance/zone": compute.path_of(here["zone"]),
        "instance/hostname": f"{here['name']}.c.example-project.internal",
        "instance/service-accounts/default/token": json.dumps({"access_token": here["selfLink"], "expires_in": 3600}),
    }
    return Response(answers.get(path), 200 if path in answers else 404, {"Metadata-Flavor": "Google"})


def judge(method: str) -> None:
    """Only by the method's own permission, and not by those for the resources that it links."""
    kind, _, verb = method.replace("regionDisks", "disks").rpartition(".")
    permission = f"{kind}.{VERBS.get(verb, verb)}"
    judged[permission] = permission in rights(f"serviceAccount:{here['serviceAccounts'][0]['email']}")
    if not judged[permission]:
        raise Refused(403, "forbidden", f"Required '{permission}' permission")


def call(request: Request) -> Json:
    # A link may start with whichever endpoint its client uses.
    data = re.sub(rb'http://127[^"]*?/compute/v1/', ROOT.encode(), request.get_data())
    if request.path == "/token":
        tokens.add(token := uuid.uuid4().hex)
        return {"access_token": token, "expires_in": 3600}
    if faults.expires():
        tokens.clear()
    token = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if token not in tokens:
        raise Refused(401, "authError", "Invalid Credentials")
    if faults.throttles():
        raise Refused(403, "rateLimitExceeded", "Rate Limit Exceeded")
    service, _, path = request.path[1:].partition("/")
    path = f"compute/{path}" if service == "compute" else path
    query, body = request.args.to_dict(), json.loads(data or "null")
    is_machines = token == here.get("selfLink")
    if is_machines and body:
        # GCE ignores what is output only, and only kubeplumb is held to leaving it out.
        body.pop("kind", None)
    method = check(service, request.method, path, query, body)
    action = method.rpartition(".")[2]
    if is_machines:
        judge(method)
    result = (call_compute if service == "compute" else call_iam)(action, path, query, body)
    if not action.startswith(("get", "list", "aggregated", "wait")) and faults.cuts():
        raise Refused(400, "interrupted", "The test has cut this short")
    return result


def answer(request: Request) -> Response:
    if request.path.startswith("/computeMetadata/v1/"):
        return metadata(request.path.removeprefix("/computeMetadata/v1/"))
    try:
        return Response(json.dumps(call(request)))
    except Refused as refusal:
        status, reason, message = refusal.args
        error = {"code": status, "message": message, "errors": [{"reason": reason}]}
        return Response(json.dumps({"error": error}), status)


@control
def instances() -> list[Json]:
    return [
        {
            "name": it["name"],
            "id": it["id"],
            "hostname": f"{it['name']}.{path.split('/')[3]}.c.example-project.internal",
            "zone": path.split("/")[3],
            "private": it["networkInterfaces"][0]["networkIP"],
            "public": it["networkInterfaces"][0].get("accessConfigs", [{}])[0].get("natIP"),
            "user_data": next(item["value"] for item in it["metadata"]["items"] if item["key"] == "user-data"),
        }
        for path, it in resources.items()
        if "/instances/" in path
    ]


@control
def scale(cluster: str, group: str, size: int) -> None:
    sizes = {at: it["targetSize"] for at, it in resources.items() if it.get("baseInstanceName") == f"{cluster}-{group}"}
    while missing := size - sum(sizes.values()):
        chosen = (min if missing > 0 else max)(reversed(sizes), key=sizes.__getitem__)
        sizes[chosen] += 1 if missing > 0 else -1
        compute.resize(chosen, sizes[chosen])


@control
def run_on(name: str) -> None:
    here.update(next(it for path, it in resources.items() if path.endswith(f"/instances/{name}")))
    tokens.add(here["selfLink"])


@control
def lose(name: str) -> None:
    compute.delete(next(path for path in resources if path.endswith(f"/instances/{name}")))


@control
def inventory() -> list[str]:
    granted = [f"{it['role']} {member}" for it in policy["bindings"] for member in it["members"]]
    return sorted([*resources, *accounts, *granted])


@control
def rights(member: str) -> list[str]:
    """Its predefined roles, and the permissions of its custom ones."""
    granted = (it["role"] for it in policy["bindings"] if member in it["members"])
    return sorted(right for role in granted for right in roles.get(role, {}).get("includedPermissions", [role]))


@control
def grant(member: str, role: str) -> None:
    policy["bindings"].append({"role": role, "members": [member]})


@control
def read(collection: str) -> list[Json]:
    return compute.within(f"{PROJECT}/{collection}")


@control
def write(collection: str, body: Json) -> None:
    """What a user or a controller has made."""
    compute.put(f"{PROJECT}/{collection}", body)


@control
def erase(path: str) -> None:
    compute.delete(f"{PROJECT}/{path}")


@control
def objections(path: str, body: Json) -> str:
    try:
        return "" if check("compute", "POST", f"compute/v1/{path}", {}, body) else "no method"
    except Refused as refusal:
        return str(refusal.args[2])


def prepare(url: str) -> None:
    compute.seed()
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    key = {
        "type": "service_account",
        "client_email": "operator@example-project.iam.gserviceaccount.com",
        "private_key": rsa.generate_private_key(65537, 2048).private_bytes(*form).decode(),
        "token_uri": f"{url}/token",
    }
    Path("key.json").write_text(json.dumps(key))


serve(answer, prepare)

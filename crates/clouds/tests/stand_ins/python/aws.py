"""moto behind a front that checks each request against botocore's models, pages lists and has faults."""

import base64
import functools
import json
import re
import uuid
from typing import Any
from xml.etree import ElementTree

import aws_gaps  # noqa: F401 - it changes moto
import boto3
import botocore.session
from aws_rights import denial
from aws_stacks import ACCOUNT, REGION, balancing, ec2, formation, scaling
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest, AWSResponse
from botocore.credentials import Credentials
from moto.core.botocore_stubber import MockRawResponse
from moto.ec2.models.amis import Ami
from moto.iam.models import iam_backends
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from serving import control, faults, judged, remembered, serve
from werkzeug import Request, Response
from werkzeug.test import Client

MOST_TEMPLATE_BYTES = 51_200
MODELS = {"2015-12-01": "elbv2", "2012-06-01": "elb"}
# By action: the element that holds the list, and the one that names the next page.
PAGED = {
    "DescribeInstances": ("reservationSet", "nextToken"),
    "DescribeSubnets": ("subnetSet", "nextToken"),
    "DescribeStacks": ("Stacks", "NextToken"),
    "DescribeStackEvents": ("StackEvents", "NextToken"),
}
moto = Client(DomainDispatcherApplication(create_backend_app))
templates: set[str] = set()
# The stacks that have changed, and are yet to be seen in progress.
busy: set[str] = set()
own_url = ""
# The machine that the metadata service speaks for.
here: Any = None


def refusal(code: str, message: str) -> Response:
    return Response(
        f"<ErrorResponse><Error><Code>{code}</Code><Message>{message}</Message></Error></ErrorResponse>", 400
    )


def metadata(path: str) -> Response:
    """A machine's key has its ID for a name."""
    key = {"AccessKeyId": here.id, "SecretAccessKey": "testing", "Token": "-", "Expiration": "2100-01-01T00:00:00Z"}
    identity = {"instanceId": here.id, "region": REGION, "availabilityZone": here.availability_zone}
    answers = {
        "api/token": "token",
        "dynamic/instance-identity/document": json.dumps(identity),
        "meta-data/instance-id": here.id,
        "meta-data/placement/region": REGION,
        "meta-data/iam/security-credentials/": "role",
        "meta-data/iam/security-credentials/role": json.dumps(key | {"Code": "Success"}),
    }
    return Response(answers.get(path), 200 if path in answers else 404, {"X-Aws-Ec2-Metadata-Token-Ttl-Seconds": "300"})


def is_signed(request: Request, service: str) -> bool:
    names, signature = re.findall(r"SignedHeaders=(.*), Signature=(.*)", request.headers["Authorization"])[0]
    headers = {name: request.headers[name] for name in names.split(";")}
    copy = AWSRequest("POST", request.url, headers, request.get_data())
    copy.context["timestamp"] = request.headers["X-Amz-Date"]
    signer = SigV4Auth(Credentials("testing", "testing"), service, REGION)
    return bool(signer.signature(signer.string_to_sign(copy, signer.canonical_request(copy)), copy) == signature)


@functools.cache
def model(service: str) -> Any:
    return botocore.session.get_session().get_service_model(service)


def is_in_model(shape: Any, path: list[str], value: str, is_ec2: bool) -> bool:
    if not path:
        # An empty list is sent as its bare name.
        return shape.type_name != "structure" and (shape.type_name != "list" or not value)
    if shape.type_name == "list":
        rest = path if is_ec2 else path[1:]
        is_item = (is_ec2 or path[0] == "member") and rest[0].isdigit()
        return is_item and is_in_model(shape.member, rest[1:], value, is_ec2)
    for name, member in shape.members.items():
        name = member.serialization.get("name", name)
        if name[0].upper() + name[1:] == path[0]:
            return is_in_model(member, path[1:], value, is_ec2)
    return False


def page(body: bytes, action: str, start: int) -> bytes:
    root = ElementTree.fromstring(body)
    for parent in root.iter():
        if (items := parent.find("{*}" + PAGED[action][0])) is not None:
            if len(items) > start + faults.page:
                ElementTree.SubElement(parent, PAGED[action][1]).text = str(start + faults.page)
            items[:] = items[start : start + faults.page]
            break
    for stack in root.iterfind(".//{*}Stacks/*"):
        name, status = stack.findtext("{*}StackName", ""), stack.find("{*}StackStatus")
        if name in busy and status is not None:
            busy.remove(name)
            status.text = "UPDATE_IN_PROGRESS"
    return bytes(ElementTree.tostring(root))


def answer(request: Request) -> Response:
    if request.path.startswith("/latest/"):
        return metadata(request.path.removeprefix("/latest/"))
    request.get_data()
    form, service = request.form.to_dict(), request.headers["Authorization"].split("/")[3]
    action, is_ec2 = form["Action"], service == "ec2"
    if not is_signed(request, service):
        return refusal("SignatureDoesNotMatch", "The signature is wrong")
    if faults.throttles():
        return refusal("RequestLimitExceeded" if is_ec2 else "Throttling", "Rate exceeded")
    if faults.expires():
        return refusal("ExpiredToken", "The token has expired")
    shape = model(MODELS.get(form["Version"], service)).operation_model(action).input_shape
    for key in form.keys() - {"Action", "Version"}:
        if not is_in_model(shape, key.split("."), form[key], is_ec2):
            return refusal("UnknownParameter", f"{action} has no {key}")
    if here and f"Credential={here.id}/" in request.headers["Authorization"]:
        denied = denial(here.profile, service, form)
        judged[denied or f"{service}:{action}"] = not denied
        if denied:
            return refusal("UnauthorizedOperation" if is_ec2 else "AccessDenied", denied)
    if template := form.get("TemplateBody"):
        templates.add(template)
        if len(template.encode()) > MOST_TEMPLATE_BYTES:
            return refusal("ValidationError", "The template is too long")
    if action == "DescribeScalingActivities" and faults.fails("capacity"):
        failed = f"<ActivityId>{uuid.uuid4()}</ActivityId><StatusCode>Failed</StatusCode>"
        why = "<StatusMessage>The limit of vCPUs has been reached</StatusMessage>"
        return Response(f"<Response><Activities><member>{failed}{why}</member></Activities></Response>")
    if action == "DescribeAutoScalingGroups":
        for group in scaling.autoscaling_groups.values():
            group.set_desired_capacity(group.desired_capacity)
    start = int(form.pop("NextToken", 0))
    if action == "DescribeInstances" and "InstanceId.1" not in form:
        # Otherwise moto would page these too.
        form["MaxResults"] = "100000"
    headers = {"Authorization": request.headers["Authorization"]}
    reply = remembered[str(form)] = remembered.get(str(form)) or moto.post("/", data=form, headers=headers)
    if reply.status_code == 500:
        return refusal("MotoFailed", action)
    if not action.startswith(("Describe", "Get")):
        remembered.clear()
        if reply.status_code == 200 and faults.cuts():
            return refusal("Interrupted", "The test has cut this short")
        if reply.status_code == 200 and template:
            busy.add(form["StackName"])
    is_paged = action in PAGED and reply.status_code == 200
    return Response(page(reply.data, action, start) if is_paged else reply.data, reply.status_code)


def running() -> dict[str, Any]:
    """By the name that its Node should have."""
    found = {}
    for server in ec2.all_instances():
        name = next(tag["value"] for tag in server.get_tags() if tag["key"] == "Name")
        if server.state == "running":
            found[f"{name}-{server.id[2:]}" if hasattr(server, "autoscaling_group") else name] = server
    return found


@control
def instances() -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "id": server.id,
            "hostname": server.private_dns_name,
            "zone": server.availability_zone,
            "private": server.private_ip,
            "public": server.public_ip,
            "user_data": base64.b64decode(str(server.user_data)).decode(),
        }
        for name, server in running().items()
    ]


@control
def scale(cluster: str, group: str, size: int) -> None:
    wanted = {(f"k8s.io/cluster-autoscaler/{cluster}", "owned"), ("kubeplumb.io/group", group)}
    (found,) = (it for it in scaling.autoscaling_groups.values() if wanted <= {(t["Key"], t["Value"]) for t in it.tags})
    assert found.min_size <= size <= found.max_size, "the size is outside the group's bounds"
    found.set_desired_capacity(size)


@control
def run_on(name: str) -> None:
    global here
    here = running()[name]


@control
def lose(name: str) -> None:
    running()[name].terminate()


@control
def inventory() -> list[str]:
    iam = iam_backends[ACCOUNT]["aws"]
    firewalls = [group for groups in ec2.groups.values() for group in groups.values() if group.name != "default"]
    of_ec2 = [*ec2.describe_subnets(), *firewalls, *running().values(), *ec2.describe_volumes()]
    tables = [ec2.vpcs, ec2.internet_gateways, ec2.route_tables, ec2.launch_templates, iam.roles, iam.instance_profiles]
    tables += [formation.stacks, scaling.autoscaling_groups, balancing.load_balancers, balancing.target_groups]
    tables += [ec2.nat_gateways, [it.allocation_id for it in ec2.addresses]]
    return sorted([it.id for it in of_ec2] + [name for table in tables for name in table])


@control
def lint(*others: str) -> list[str]:
    from cfnlint import api

    return [f"{it.rule.id} {it.path}: {it.message}" for text in {*templates, *others} for it in api.lint(text)]


@control
def call(service: str, action: str, arguments: dict[str, Any]) -> Any:
    """What a user or a controller would do with AWS's own client."""
    keys = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing"}
    client = boto3.client(service, REGION, endpoint_url=own_url, **keys)

    def send_to_moto(request: Any, **_: Any) -> Any:
        reply = moto.post("/", data=request.body, headers={key: as_text(it) for key, it in request.headers.items()})
        return AWSResponse(own_url, reply.status_code, {}, MockRawResponse(reply.data))

    client.meta.events.register("before-send", send_to_moto)
    return getattr(client, action)(**arguments)


def as_text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def prepare(url: str) -> None:
    global own_url
    own_url = url
    ec2.create_key_pair("testkey", "ed25519", {})
    for image, name in [("ami-0123456789abcdef0", "debian-12"), ("ami-0123456789abcdef1", "debian-13")]:
        ec2.amis[image] = Ami(
            ec2, image, name=name, owner_id=ACCOUNT, architecture="x86_64", root_device_name="/dev/xvda"
        )


serve(answer, prepare)

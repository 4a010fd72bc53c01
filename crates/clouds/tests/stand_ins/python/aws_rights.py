"""Judges a machine's request by its role's policy, as IAM does for the parts of the language that kubeplumb uses."""

import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from aws_stacks import ACCOUNT, REGION, Json, balancing, ec2, scaling
from moto.elb.models import elb_backends
from moto.iam.models import iam_backends

Form = dict[str, str]
# An ARN, with the tags that it has.
Resource = tuple[str, Form]
# By action: the type of what it makes, and the action that tags on it need.
CREATIONS = {
    "CreateSecurityGroup": ("security-group", "CreateTags"),
    "CreateVolume": ("volume", "CreateTags"),
    "CreateLoadBalancer": ("loadbalancer", "AddTags"),
    "CreateTargetGroup": ("targetgroup", "AddTags"),
    "CreateListener": ("listener", "AddTags"),
}
EC2_TYPES = {"sg": "security-group", "vol": "volume", "i": "instance", "vpc": "vpc"}


def arn(service: str, rest: str) -> str:
    return f"arn:aws:{service}:{REGION}:{ACCOUNT}:{rest}"


def as_form(tags: list[Json]) -> Form:
    return {tag["Key"]: tag["Value"] for tag in tags}


def named_in(service: str, action: str, form: Form) -> Iterator[Resource]:
    """What exists, and must be allowed one by one."""
    for key, value in form.items():
        if service == "ec2" and re.fullmatch(r"(Group|Volume|Instance|Vpc|Resource)Id(\.\d+)?", key):
            tags = {tag["key"]: tag["value"] for tag in ec2.describe_tags({"resource-id": [value]})}
            yield arn(service, f"{EC2_TYPES[value.partition('-')[0]]}/{value}"), tags
        elif re.fullmatch(r"(LoadBalancer|TargetGroup|Listener)Arn|ResourceArns\..*", key):
            yield value, balancing.tagging_service.get_tag_dict_for_resource(value)
        elif key.startswith("LoadBalancerName") and action != "CreateLoadBalancer":
            classic = elb_backends[ACCOUNT][REGION].load_balancers.get(value)
            yield arn(service, f"loadbalancer/{value}"), classic.tags if classic else {}
        elif service == "autoscaling":
            for name, group in scaling.autoscaling_groups.items():
                if value in (name, *(state.instance.id for state in group.instance_states)):
                    yield arn(service, f"autoScalingGroup:*:autoScalingGroupName/{name}"), as_form(group.tags)


def questions(service: str, form: Form) -> Iterator[tuple[str, Resource, Form]]:
    """Each is an action, a resource and the request's condition keys."""
    action = form["Action"]
    keys = (key.removesuffix("Key") for key in form if re.search(r"\bTags?\.(member\.)?\d+\.Key$", key))
    context = {f"aws:RequestTag/{form[key + 'Key']}": form.get(key + "Value", "") for key in keys}
    resources = [] if action.startswith("Describe") else list(named_in(service, action, form))
    if action in CREATIONS:
        kind, tagging = CREATIONS[action]
        new: Resource = (arn(service, f"{kind}/*"), {})
        # A listener is asked for in its load balancer's name alone.
        resources += [new] * (kind != "listener")
        if context:
            yield tagging, new, context | {f"{service}:CreateAction": action}
    for resource in resources or [("*", {})]:
        yield action, resource, context


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def allows(statement: Json, action: str, resource: str, context: Form) -> bool:
    conditions = statement.get("Condition", {})
    assert statement["Effect"] == "Allow" and conditions.keys() <= {"StringEquals"}, f"cannot judge {statement}"
    return (
        action in listed(statement["Action"])
        and any(fnmatchcase(resource, pattern) for pattern in listed(statement["Resource"]))
        and all(context.get(key) in listed(values) for key, values in conditions.get("StringEquals", {}).items())
    )


def denial(profile: str, service: str, form: Form) -> str | None:
    (role,) = iam_backends[ACCOUNT]["aws"].get_instance_profile(profile).roles
    documents = (json.loads(it) if isinstance(it, str) else it for it in role.policies.values())
    statements = [statement for document in documents for statement in document["Statement"]]
    for action, (resource, tags), context in questions(service, form):
        context = context | {f"aws:ResourceTag/{key}": value for key, value in tags.items()}
        if not any(allows(it, f"{service}:{action}", resource, context) for it in statements):
            return f"{service}:{action} on {resource}"
    return None

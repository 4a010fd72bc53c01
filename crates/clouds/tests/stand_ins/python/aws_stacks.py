"""Makes moto's CloudFormation change, delete and fail as AWS's does, for the types that kubeplumb uses."""

import copy
import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from moto.autoscaling.models import FakeAutoScalingGroup, InstanceState, autoscaling_backends
from moto.cloudformation import parsing
from moto.cloudformation.exceptions import ValidationError
from moto.cloudformation.models import Stack, cloudformation_backends
from moto.cloudformation.responses import CloudFormationResponse
from moto.ec2.models import ec2_backends
from moto.ec2.models.instances import Instance
from moto.elbv2.models import FakeLoadBalancer, elbv2_backends
from serving import faults

ACCOUNT, REGION = "123456789012", "us-east-1"
ec2 = ec2_backends[ACCOUNT][REGION]
scaling = autoscaling_backends[ACCOUNT][REGION]
balancing = elbv2_backends[ACCOUNT][REGION]
formation = cloudformation_backends[ACCOUNT][REGION]
Json = dict[str, Any]


class Failed(Exception):
    """Its arguments are a resource's logical name and a reason."""


def replaces(owner: Any, name: str) -> Callable[[Any], None]:
    return lambda function: setattr(owner, name, function)


def launch(template: Json, subnet: str, interface: Json | None, tags: Json) -> Any:
    data = ec2.get_launch_template(template["LaunchTemplateId"]).get_version(template["Version"]).data
    interface = interface or data["NetworkInterfaces"][0]
    reservation = ec2.run_instances(
        data["ImageId"],
        1,
        data["UserData"],
        [],
        launch_template=template,
        is_instance_type_default=True,
        subnet_id=subnet,
        security_group_ids=interface.get("Groups") or interface["GroupSet"],
        associate_public_ip=interface["AssociatePublicIpAddress"] == "true",
        block_device_mappings=data["BlockDeviceMappings"],
        metadata_options=data["MetadataOptions"],
        tags={"instance": tags, "volume": {it["Key"]: it["Value"] for it in data["TagSpecifications"][0]["Tags"]}},
    )
    reservation.instances[0].profile = data["IamInstanceProfile"]["Name"]
    return reservation.instances[0]


@replaces(Instance, "create_from_cloudformation_json")
def create_server(_name: str, resource: Json, *_: Any, **__: Any) -> Any:
    wanted = resource["Properties"]
    interface = wanted["NetworkInterfaces"][0]
    tags = {tag["Key"]: tag["Value"] for tag in wanted["Tags"]}
    return launch(wanted["LaunchTemplate"], interface["SubnetId"], interface, tags)


@replaces(FakeAutoScalingGroup, "replace_autoscaling_group_instances")
def grow_across_zones(group: Any, count: int, tags: Json) -> None:
    for _ in range(0 if faults.fails("capacity") else count):
        taken = Counter(state.instance.subnet_id for state in group.instance_states)
        subnet = min(group.vpc_zone_identifier.split(","), key=taken.__getitem__)
        template = {"LaunchTemplateId": group.ec2_launch_template.id, "Version": group.launch_template_version}
        instance = launch(template, subnet, None, tags)
        instance.autoscaling_group = group
        group.instance_states.append(InstanceState(instance))


@replaces(FakeLoadBalancer, "create_from_cloudformation_json")
def create_balancer(name: str, resource: Json, *_: Any, **__: Any) -> Any:
    it = resource["Properties"]
    groups, subnets = it["SecurityGroups"], it["Subnets"]
    return balancing.create_load_balancer(name, groups, subnets, scheme=it["Scheme"], loadbalancer_type=it["Type"])


def update_scaling(group: Any, had: Json, it: Json) -> None:
    tags = {tag["Key"]: tag for tag in group.tags if all(tag["Key"] != old["Key"] for old in had["Tags"])}
    group.tags = copy.deepcopy([*tags.values(), *it["Tags"]])
    group._set_azs_and_vpcs([], ",".join(it["VPCZoneIdentifier"]))
    group._set_launch_configuration("", it["LaunchTemplate"], None)
    group.min_size, group.max_size = int(it["MinSize"]), int(it["MaxSize"])
    size = int(it.get("DesiredCapacity", group.desired_capacity))
    group.set_desired_capacity(min(max(size, group.min_size), group.max_size))


def update_firewall(group: Any, _had: Json, it: Json) -> None:
    group.ingress_rules.clear()
    for rule in it["SecurityGroupIngress"]:
        ranges = [{"CidrIp": rule["CidrIp"]}] if "CidrIp" in rule else []
        sources = [] if ranges else [{"GroupId": rule["SourceSecurityGroupId"]}]
        ports = rule["FromPort"], rule["ToPort"]
        ec2.authorize_security_group_ingress(group.id, rule["IpProtocol"], *ports, ranges, source_groups=sources)


def update_launch(template: Any, _had: Json, it: Json) -> None:
    template.update_from_cloudformation_json(template, "", {"Properties": copy.deepcopy(it)}, ACCOUNT, REGION)


# A change to any other type fails: on AWS it might replace the resource.
UPDATES: dict[str, Callable[[Any, Json, Json], Any]] = {
    "AutoScalingGroup": update_scaling,
    "SecurityGroup": update_firewall,
    "LaunchTemplate": update_launch,
    "LoadBalancer": lambda balancer, _, it: setattr(balancer, "subnets", list(map(ec2.get_subnet, it["Subnets"]))),
    "Role": lambda role, _, it: role.put_policy("controllers", json.dumps(it["Policies"][0]["PolicyDocument"])),
}
DELETIONS: dict[str, Callable[[Any, Json], Any]] = {
    "Instance": lambda server, _: server.state == "terminated" or server.terminate(),
    "AutoScalingGroup": lambda it, _: it.name in scaling.autoscaling_groups and it.delete(ACCOUNT, REGION),
    "InternetGateway": lambda gateway, _: ec2.delete_internet_gateway(gateway.id),
    "VPCGatewayAttachment": lambda _, it: ec2.detach_internet_gateway(it["InternetGatewayId"], it["VpcId"]),
    "RouteTable": lambda table, _: ec2.route_tables.pop(table.id),
    "NatGateway": lambda gateway, _: ec2.nat_gateways.pop(gateway.id),
    "EIP": lambda address, _: ec2.addresses.remove(address),
    "TargetGroup": lambda group, _: balancing.target_groups.pop(group.arn),
}
create_resource = parsing.parse_and_create_resource


@replaces(parsing, "parse_and_create_resource")
def create_or_fail(name: str, resource: Json, resources: Any, **place: str) -> Any:
    if "DependsOn" in resource:
        resources[resource["DependsOn"]]
    properties = copy.deepcopy(parsing.clean_json(resource["Properties"], resources))
    if faults.fails(resource["Type"]):
        raise Failed(name, "The limit of such resources has been reached")
    made = create_resource(name, resource, resources, **place)
    made.made_with = properties
    if resource["Type"].endswith("SubnetRouteTableAssociation"):
        ec2.associate_route_table(properties["RouteTableId"], subnet_id=properties["SubnetId"])
    if isinstance(made, FakeAutoScalingGroup):
        made.min_size, made.max_size = int(made.min_size), int(made.max_size)
        made.mixed_instances_policy = None
    return made


set_size = FakeAutoScalingGroup.set_desired_capacity
replaces(FakeAutoScalingGroup, "set_desired_capacity")(
    lambda group, size: set_size(group, int(group.min_size if size is None else size))
)


@replaces(parsing.ResourceMap, "update")
def update_in_place(resources: Any, template: Json, parameters: Json) -> None:
    gone = resources._resource_json_map.keys() - template["Resources"].keys()
    assert not gone, f"this update would delete {gone}"
    resources._template, resources._resource_json_map = template, template["Resources"]
    resources.input_parameters, resources.resolved_parameters = parameters, {}
    resources.load_parameters()
    for name, resource in template["Resources"].items():
        made, wanted = resources[name], parsing.clean_json(resource["Properties"], resources)
        if wanted != made.made_with:
            if faults.fails(resource["Type"]):
                raise Failed(name, "The limit of versions has been reached")
            UPDATES[resource["Type"].split("::")[-1]](made, made.made_with, wanted)
            made.made_with = wanted


@replaces(parsing.ResourceMap, "delete")
def delete_newest_first(resources: Any) -> None:
    for name, made in reversed(list(resources._parsed_resources.items())):
        if resource := resources._resource_json_map.get(name):
            if deletion := DELETIONS.get(resource["Type"].split("::")[-1]):
                deletion(made, made.made_with)
            else:
                resources._delete_resource(made, resource)
            del resources._parsed_resources[name]


def record(stack: Any, failure: Failed, event: str, status: str) -> None:
    stack._add_stack_event(event, failure.args[1])
    stack.events[-1].logical_resource_id = failure.args[0]
    stack._add_stack_event(status)
    stack.status = status


create_stack, update_stack = Stack.create_resources, Stack.update


@replaces(Stack, "create_resources")
def create_or_roll_back(stack: Any) -> None:
    try:
        create_stack(stack)
    except Failed as failure:
        stack.resource_map.delete()
        stack.output_map._output_json_map = {}
        record(stack, failure, "CREATE_FAILED", "ROLLBACK_COMPLETE")


@replaces(Stack, "update")
def update_or_roll_back(stack: Any, template: str, *rest: Any, **named: Any) -> None:
    had = stack.template
    try:
        update_stack(stack, template, *rest, **named)
    except Failed as failure:
        stack.template = had
        stack._parse_template()
        stack.resource_map.update(stack.template_dict, stack.parameters)
        record(stack, failure, "UPDATE_FAILED", "UPDATE_ROLLBACK_COMPLETE")


@replaces(CloudFormationResponse, "_validate_different_update")
def refuse_no_change(_response: Any, parameters: list[Json], template: str, stack: Any) -> None:
    given = {it["ParameterKey"]: it["ParameterValue"] for it in parameters}
    if (template, given) == (stack.template, stack.parameters):
        raise ValidationError(message="No updates are to be performed.")


# Both are only to save time: moto tries YAML first, and exports are not used.
replaces(Stack, "parse_template")(staticmethod(json.loads))
replaces(Stack, "exports")(property(lambda _: []))

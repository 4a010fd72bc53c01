"""What AWS's own programs rely on, and moto lacks."""

from typing import Any

from aws_stacks import REGION, replaces
from moto.core.responses import ActionResult
from moto.ec2.responses import EC2Response
from moto.elb.models import FakeHealthCheck, LoadBalancer
from moto.elbv2.models import FakeLoadBalancer

make_classic, make_balancer = LoadBalancer.__init__, FakeLoadBalancer.__init__


@replaces(LoadBalancer, "__init__")
def make_with_health_check(balancer: Any, *arguments: Any, **named: Any) -> None:
    make_classic(balancer, *arguments, **named)
    balancer.health_check = FakeHealthCheck("5", "10", "2", "30", f"TCP:{balancer.listeners[0].instance_port}")


@replaces(FakeLoadBalancer, "__init__")
def make_with_network_name(balancer: Any, *arguments: Any, **named: Any) -> None:
    """The controller tells a network load balancer from a classic one by its name's form."""
    make_balancer(balancer, *arguments, **named)
    balancer.dns_name = f"{balancer.name}-1.elb.{REGION}.amazonaws.com"


# Only a few machine types have one.
replaces(EC2Response, "describe_instance_topology")(lambda _: ActionResult({"Instances": []}))

//! What a machine may ask of AWS. A kubelet needs nothing, so only the control plane's role has a policy.

use kubeplumb_spec::Spec;
use serde_json::{Value, json};

use super::tags;

const EC2_READS: &str = "DescribeAccountAttributes DescribeAvailabilityZones DescribeInstanceTopology \
    DescribeInstances DescribeInternetGateways DescribeRegions DescribeRouteTables DescribeSecurityGroups \
    DescribeSubnets DescribeVpcs";
const EC2_CHANGES: &str = "AuthorizeSecurityGroupIngress CreateTags DeleteSecurityGroup RevokeSecurityGroupIngress";
const BALANCER_READS: &str = "DescribeListeners DescribeLoadBalancerAttributes DescribeLoadBalancerPolicies \
    DescribeLoadBalancers DescribeTargetGroupAttributes DescribeTargetGroups DescribeTargetHealth";
const BALANCER_CREATIONS: &str = "CreateListener CreateLoadBalancer CreateTargetGroup";
const BALANCER_CHANGES: &str = "AddTags ApplySecurityGroupsToLoadBalancer AttachLoadBalancerToSubnets \
    ConfigureHealthCheck CreateListener CreateLoadBalancerListeners CreateLoadBalancerPolicy DeleteListener \
    DeleteLoadBalancer DeleteLoadBalancerListeners DeleteTargetGroup DeregisterInstancesFromLoadBalancer \
    DeregisterTargets DetachLoadBalancerFromSubnets ModifyListener ModifyLoadBalancerAttributes ModifyTargetGroup \
    ModifyTargetGroupAttributes RegisterInstancesWithLoadBalancer RegisterTargets \
    SetLoadBalancerPoliciesForBackendServer SetLoadBalancerPoliciesOfListener SetSecurityGroups";
const VOLUME_READS: &str =
    "DescribeInstanceTypes DescribeTags DescribeVolumeStatus DescribeVolumes DescribeVolumesModifications";
const AUTOSCALER_READS: &str = "DescribeAutoScalingGroups DescribeAutoScalingInstances DescribeLaunchConfigurations \
    DescribeScalingActivities DescribeTags";

pub fn role(statements: Vec<Value>) -> Value {
    let document = |statements| json!({"Version": "2012-10-17", "Statement": statements});
    let trust = json!({"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"});
    let mut role = json!({"AssumeRolePolicyDocument": document(vec![trust])});
    if !statements.is_empty() {
        role["Policies"] = json!([{"PolicyName": "controllers", "PolicyDocument": document(statements)}]);
    }
    role
}

/// It may change only what carries the cluster's tag, and may give that tag only to what it makes.
pub fn control_plane(spec: &Spec, vpc: &Value, has_volumes: bool) -> Vec<Value> {
    const BALANCING: &str = "elasticloadbalancing";
    let tag = tags::controllers(&spec.name);
    let has_tag = json!({"StringEquals": {format!("aws:ResourceTag/{tag}"): "owned"}});
    let gets_tag = json!({"StringEquals": {format!("aws:RequestTag/{tag}"): "owned"}});
    let on_making = |service: &str, actions: &str| {
        let key = format!("{service}:CreateAction");
        json!({"StringEquals": {key: Vec::from_iter(actions.split(' '))}})
    };
    let arn = |rest: Value| {
        let start = json!({"Fn::Sub": "arn:${AWS::Partition}:ec2:${AWS::Region}:*:"});
        json!({"Fn::Join": ["", [start, rest[0], rest[1]]]})
    };
    let (any, always) = (json!("*"), Value::Null);
    let mut statements = vec![
        allow("ec2", EC2_READS, &any, &always),
        allow("ec2", EC2_CHANGES, &any, &has_tag),
        allow("ec2", "CreateSecurityGroup", &arn(json!(["vpc/", vpc])), &always),
        allow("ec2", "CreateSecurityGroup", &arn(json!(["security-group/", "*"])), &gets_tag),
        allow("ec2", "CreateTags", &any, &on_making("ec2", "CreateSecurityGroup")),
        allow(BALANCING, BALANCER_READS, &any, &always),
        allow(BALANCING, BALANCER_CHANGES, &any, &has_tag),
        allow(BALANCING, BALANCER_CREATIONS, &any, &gets_tag),
        allow(BALANCING, "AddTags", &any, &on_making(BALANCING, BALANCER_CREATIONS)),
    ];
    if has_volumes {
        let is_dry_run = json!({"StringEquals": {"aws:RequestTag/CSIVolumeName": "IopsLimitDryRun"}});
        statements.extend([
            allow("ec2", VOLUME_READS, &any, &always),
            allow("ec2", "AttachVolume DeleteVolume DetachVolume ModifyVolume", &any, &has_tag),
            allow("ec2", "CreateVolume", &arn(json!(["volume/", "*"])), &gets_tag),
            // The driver learns a volume type's limits from a dry run, which has only this tag.
            allow("ec2", "CreateVolume", &arn(json!(["volume/", "*"])), &is_dry_run),
            allow("ec2", "CreateTags", &any, &on_making("ec2", "CreateVolume")),
        ]);
    }
    if spec.groups.iter().any(|group| group.order.autoscale.is_some()) {
        statements.extend([
            allow("ec2", "DescribeImages DescribeInstanceTypes DescribeLaunchTemplateVersions", &any, &always),
            allow("autoscaling", AUTOSCALER_READS, &any, &always),
            allow("autoscaling", "SetDesiredCapacity TerminateInstanceInAutoScalingGroup", &any, &has_tag),
        ]);
    }
    statements
}

fn allow(service: &str, actions: &str, resource: &Value, condition: &Value) -> Value {
    let actions: Vec<_> = actions.split(' ').map(|action| format!("{service}:{action}")).collect();
    let mut statement = json!({"Effect": "Allow", "Action": actions, "Resource": resource});
    if !condition.is_null() {
        statement["Condition"] = condition.clone();
    }
    statement
}

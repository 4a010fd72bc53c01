//! The stack of each group, and that of each control-plane machine.

use base64::prelude::{BASE64_STANDARD, Engine};
use kubeplumb_spec::Group;
use serde_json::{Value, json};

use super::Amazon;
use super::tags::{self, Tags};
use super::template::{Template, attribute};
use crate::groups::{is_control_plane, root_gib, size_owed};

pub const DATA_DEVICE: &str = "/dev/sdf";

/// `size` is `None` for a scaling group that is yet to be made: it starts empty, so that a rollback ends no machine.
pub fn bounds(group: &Group, size: Option<u32>) -> (u32, u32) {
    let least = group.order.autoscale.filter(|_| size.is_some()).map_or(0, |bounds| bounds.min);
    let most = group.order.autoscale.map_or(0, |bounds| bounds.max);
    (least, most.max(size_owed(group, size.unwrap_or(0), true)))
}

impl Amazon {
    /// The control plane's holds only a launch template.
    pub(super) fn group_template(&self, group: &Group, script: &str, size: Option<u32>) -> Template {
        let mut template = Template::new(format!("The group {} of the cluster {}", group.name, self.spec.name));
        let disk = |device: Value, gib| {
            let volume =
                json!({"VolumeSize": gib, "VolumeType": "gp3", "Encrypted": true, "DeleteOnTermination": true});
            json!({"DeviceName": device, "Ebs": volume})
        };
        let mut disks = vec![disk(template.parameter("RootDevice", "String"), root_gib(group))];
        disks.extend(group.order.data_gib.map(|gib| disk(DATA_DEVICE.into(), gib)));
        let marks = self.marks(Some(&group.name));
        let mut machine = json!({
            "ImageId": template.parameter("Image", "AWS::EC2::Image::Id"),
            "InstanceType": group.order.machine_type,
            "IamInstanceProfile": {"Name": template.parameter("Profile", "String")},
            "BlockDeviceMappings": disks,
            // One hop keeps the role and the join token from pods that have a network of their own.
            "MetadataOptions": {"HttpEndpoint": "enabled", "HttpTokens": "required", "HttpPutResponseHopLimit": 1},
            "UserData": BASE64_STANDARD.encode(script),
            "TagSpecifications": [{"ResourceType": "volume", "Tags": tags::write(&marks)}],
        });
        if self.section.keypair.is_some() {
            machine["KeyName"] = template.parameter("KeyPair", "AWS::EC2::KeyPair::KeyName");
        }
        if !is_control_plane(group) {
            machine["NetworkInterfaces"] = interfaces(&mut template, "Groups");
        }
        let launch = template.add("Launch", "EC2::LaunchTemplate", json!({"LaunchTemplateData": machine}));
        let version = attribute("Launch", "LatestVersionNumber");
        template.output("Launch", &launch);
        template.output("Version", &version);
        if is_control_plane(group) {
            template.parameter("Zones", "String");
            template.output("Zones", &json!({"Ref": "Zones"}));
            return template;
        }
        let passed_on = self.machine_tags(&format!("{}-{}", self.spec.name, group.name), &group.name);
        let kept = tags::autoscalers(&self.spec.name, group);
        let all = passed_on.iter().map(|tag| (tag, true)).chain(kept.iter().map(|tag| (tag, false)));
        let all = all.map(|((key, value), it)| json!({"Key": key, "Value": value, "PropagateAtLaunch": it}));
        let (least, most) = bounds(group, size);
        // With no DesiredCapacity and no UpdatePolicy, an update leaves the size and the machines alone.
        let scaling = json!({
            "LaunchTemplate": {"LaunchTemplateId": launch, "Version": version},
            "VPCZoneIdentifier": template.parameter("Subnets", "List<AWS::EC2::Subnet::Id>"),
            "MinSize": least.to_string(),
            "MaxSize": most.to_string(),
            "Tags": Value::from_iter(all),
        });
        let scaling = template.add("Scaling", "AutoScaling::AutoScalingGroup", scaling);
        template.output("Scaling", &scaling);
        template
    }

    /// It is never updated: CloudFormation would replace the machine.
    pub(super) fn server_template(&self, name: &str, group: &str) -> Template {
        let mut template = Template::new(format!("The machine {name}"));
        let (launch, version) = (template.parameter("Launch", "String"), template.parameter("Version", "String"));
        let mut server = json!({
            "LaunchTemplate": {"LaunchTemplateId": launch, "Version": version},
            "NetworkInterfaces": interfaces(&mut template, "GroupSet"),
            "Tags": tags::write(&self.machine_tags(name, group)),
        });
        server["NetworkInterfaces"][0]["SubnetId"] = template.parameter("Subnet", "AWS::EC2::Subnet::Id");
        let server = template.add("Server", "EC2::Instance", server);
        template.output("Server", &server);
        template
    }

    fn machine_tags(&self, name: &str, group: &str) -> Tags {
        let mut tags = self.marks(Some(group));
        tags.extend([("Name".into(), name.into()), (tags::controllers(&self.spec.name), "owned".into())]);
        tags
    }
}

fn interfaces(template: &mut Template, firewalls_key: &str) -> Value {
    let firewalls = template.parameter("Firewalls", "List<AWS::EC2::SecurityGroup::Id>");
    let is_public = template.parameter("IsPublic", "String");
    json!([{
        "DeviceIndex": "0", "DeleteOnTermination": true,
        "AssociatePublicIpAddress": is_public, firewalls_key: firewalls,
    }])
}

use serde_json::json;

use crate::aws::{OnAws, call, endpoints};
use crate::claims::{a_volume_is_made_attached_grown_and_deleted, run_driver};

pub fn a_claim_gets_a_volume() {
    let OnAws { site, cloud, .. } = &mut OnAws::new(json!({"web": {"count": 1, "zones": "us-east-1b"}}));
    run_driver(site, "ebs", "aws-ebs-csi-driver", &endpoints(cloud));
    let machine = &cloud.instances()[1];
    let (node, id) = (site.join(machine), &*machine.instance_id);
    a_volume_is_made_attached_grown_and_deleted(site, &node, (id, "topology.kubernetes.io/zone"), |volume| {
        let found =
            call(cloud, "ec2", "describe_volumes", json!({"VolumeIds": [volume["spec"]["csi"]["volumeHandle"]]}));
        let found = &found["Volumes"][0];
        let traits = ["VolumeType", "Encrypted", "AvailabilityZone"].map(|key| &found[key]);
        assert_eq!(json!([traits, found["Attachments"][0]["InstanceId"]]), json!([["gp3", true, "us-east-1b"], id]));
    });
    cloud.allowed_all(&["ec2:CreateVolume", "ec2:AttachVolume", "ec2:ModifyVolume", "ec2:DeleteVolume"]);
}

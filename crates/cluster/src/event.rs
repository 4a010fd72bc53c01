use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};

/// Records a warning where `kubectl describe node` and `kubectl get events` show it.
pub async fn warn(client: &Client, node: &str, reason: &str, message: &str) -> kube::Result<()> {
    let now = Some(Time(Timestamp::now()));
    let name = Some(node.to_owned());
    let event = Event {
        metadata: ObjectMeta { generate_name: Some(format!("{node}.")), ..ObjectMeta::default() },
        // The kubelet, too, gives a Node's name as its UID.
        involved_object: ObjectReference {
            kind: Some("Node".into()),
            name: name.clone(),
            uid: name.clone(),
            ..ObjectReference::default()
        },
        source: Some(EventSource { component: Some("kubeplumb".into()), host: name }),
        type_: Some("Warning".into()),
        reason: Some(reason.into()),
        message: Some(message.into()),
        count: Some(1),
        first_timestamp: now.clone(),
        last_timestamp: now,
        ..Event::default()
    };
    Api::namespaced(client.clone(), "default").create(&PostParams::default(), &event).await.map(drop)
}

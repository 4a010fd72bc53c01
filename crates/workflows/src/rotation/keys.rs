//! Makes a rotation's new keys. They are only in this process's memory, until the control plane's disks have them.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::ServiceAccount;
use kubeplumb_cluster::names::{CONTROL_PLANE, NAMESPACE};
use kubeplumb_infra::Host;
use kubeplumb_plan::Plan;
use kubeplumb_protocol::encryption::Encryption;
use kubeplumb_protocol::paths::PKI;
use kubeplumb_protocol::rotation::{CA, ETCD_CA, FRONT_PROXY_CA, Keys, NewKeys, Rotation, Stage};
use kubeplumb_protocol::{SecretValue, random_hex, sha256};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair, PKCS_RSA_SHA256};
use serde_json::{Value, json};

use crate::ClusterHandle;
use crate::api::Api;
use crate::authority;

const YEAR: Duration = Duration::from_hours(365 * 24);

/// Returns the first stage, and the file that it names.
pub fn make(keys: Keys, plan: &Plan, cluster: &ClusterHandle, api: &Api) -> Result<(Rotation, SecretValue)> {
    let (id, mut private) = (random_hex(4)?, NewKeys::default());
    let (digest, authorities, token_key, encryption_key) = Default::default();
    let mut public = Rotation { keys, stage: Stage::Add, digest, authorities, token_key, encryption_key };

    if keys != Keys::ServiceAccountKey && Encryption::of(&plan.desired.groups[CONTROL_PLANE].bundle).has_own_key() {
        public.encryption_key = Some(format!("kubeplumb-{id}"));
        private.encryption_key = Some(BASE64_STANDARD.encode(hex::decode(random_hex(32)?)?));
    }
    if keys != Keys::EncryptionKey {
        let key = KeyPair::generate_for(&PKCS_RSA_SHA256)?;
        (public.token_key, private.token_key) = (Some(key.public_key_pem()), Some(key.serialize_pem()));
        private.old_token = Some(api.retry(token_without_rights)?);
    }
    if keys == Keys::Ca {
        let host = cluster.healthy_control_plane(plan.observed.snapshot.nodes.iter())?;
        for (name, common_name) in [(CA, "kubernetes"), (FRONT_PROXY_CA, "front-proxy-ca"), (ETCD_CA, "etcd-ca")] {
            let (old, (mut new, key)) = (present_authority(&host, name)?, authority::new(common_name)?);
            // A certificate's issuer then tells the new authority from the old.
            new.distinguished_name.push(DnType::OrganizationalUnitName, &id);
            public.authorities.insert(name.into(), new.self_signed(&key)?.pem());
            private.authorities.insert(name.into(), key.serialize_pem());
            private.old_clients.insert(name.into(), client_of(&old, name)?);
            if name == CA {
                new.use_authority_key_identifier_extension = true;
                private.bridge = Some(new.signed_by(&key, &old)?.pem());
            }
        }
    }
    let file = serde_json::to_vec(&private)?;
    Ok((Rotation { digest: sha256(&file), ..public }, SecretValue(file)))
}

fn present_authority(host: &Host, name: &str) -> Result<Issuer<'static, KeyPair>> {
    let read = |kind| anyhow::Ok(String::from_utf8(host.read_file(&format!("{PKI}/{name}.{kind}"))?)?);
    let key = read("key").context("kubeplumb cannot rotate an authority whose key is kept elsewhere")?;
    Issuer::from_ca_cert_pem(&read("crt")?, KeyPair::from_pem(&key)?).with_context(|| format!("cannot use {name}.crt"))
}

fn client_of(issuer: &Issuer<KeyPair>, name: &str) -> Result<(String, String)> {
    let (mut client, key, now) = (CertificateParams::default(), KeyPair::generate()?, SystemTime::now());
    let user = if name == FRONT_PROXY_CA { "front-proxy-client" } else { "kubeplumb:rotation" };
    client.distinguished_name.push(DnType::CommonName, user);
    client.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
    (client.not_before, client.not_after) = ((now - Duration::from_hours(1)).into(), (now + YEAR).into());
    Ok((client.signed_by(&key, issuer)?.pem(), key.serialize_pem()))
}

/// It must outlast a rotation that is left lying, since the API refuses one that has expired in the same words.
async fn token_without_rights(client: &kube::Client) -> Result<String> {
    let request = json!({"spec": {"expirationSeconds": YEAR.as_secs()}});
    let accounts = kube::Api::<ServiceAccount>::namespaced(client.clone(), NAMESPACE);
    let answer: Value = accounts.create_subresource("token", "default", &Default::default(), &request).await?;
    Ok(answer["status"]["token"].as_str().context("the API gave no token")?.into())
}

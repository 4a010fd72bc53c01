//! The token in a group's user data. It can only ask to join that group.
//!
//! The Secret `join-GROUP` holds it. While that exists, the controller keeps a short-lived bootstrap token in step.
//! A token that has been replaced stays there, and valid, until the user data has its successor.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use kubeplumb_protocol::sha256;

use crate::names::BEARERS;
use crate::registration::Token;
use crate::{access, store};

/// Names the group, on both Secrets.
pub const LABEL: &str = "kubeplumb.io/joins";

const KEY: &str = "token";
const PREVIOUS: &str = "previous";
const DRAWN: &str = "kubeplumb.io/drawn";
const LONGEST_USE: SignedDuration = SignedDuration::from_hours(30 * 24);
const LIFETIME: SignedDuration = SignedDuration::from_hours(1);

/// By group.
pub type Tokens = BTreeMap<String, Token>;

/// For user data that is written before there is an API to keep a random one.
pub fn first(salt: &str, group: &str) -> Token {
    Token::from_hex(&sha256(format!("join\0{group}\0{salt}")))
}

/// What the API holds.
#[derive(Default)]
pub struct Held {
    pub tokens: Tokens,
    /// The groups whose token is due to be replaced.
    pub aged: BTreeSet<String>,
    pub previous: Tokens,
}

pub async fn read(client: &Client) -> Result<Held> {
    let mut held = Held::default();
    for secret in store::secret_objects(client).list(&ListParams::default().labels(LABEL)).await? {
        let entry = |key| Some((secret.labels().get(LABEL)?.clone(), Token::parse(text(&secret, key)?)?));
        let drawn = secret.annotations().get(DRAWN).and_then(|time| time.parse::<Timestamp>().ok());
        if drawn.is_none_or(|drawn| drawn + LONGEST_USE < Timestamp::now()) {
            held.aged.extend(entry(KEY).map(|(group, _)| group));
        }
        held.tokens.extend(entry(KEY));
        held.previous.extend(entry(PREVIOUS));
    }
    Ok(held)
}

pub async fn revoke_previous(client: &Client) -> Result<()> {
    let patch = Patch::Merge(serde_json::json!({"data": {PREVIOUS: null}}));
    for group in read(client).await?.previous.keys() {
        store::secret_objects(client).patch(&format!("join-{group}"), &PatchParams::default(), &patch).await?;
    }
    Ok(())
}

/// Afterwards these are the only ones.
pub async fn publish(client: &Client, tokens: &Tokens) -> Result<()> {
    let api = store::secret_objects(client);
    let present = read(client).await?.tokens;
    access::let_tokens_ask(client).await?;
    for group in present.keys().filter(|group| !tokens.contains_key(*group)) {
        api.delete_opt(&format!("join-{group}"), &DeleteParams::default()).await?;
    }
    for (group, token) in tokens.iter().filter(|(group, token)| present.get(*group) != Some(token)) {
        let previous = present.get(group).map(|previous| (PREVIOUS.into(), previous.reveal()));
        let string_data = Some([(KEY.into(), token.reveal())].into_iter().chain(previous).collect());
        let mut secret = Secret { metadata: store::named(&format!("join-{group}")), string_data, ..Secret::default() };
        secret.annotations_mut().insert(DRAWN.into(), Timestamp::now().to_string());
        put(&api, group, secret).await?;
    }
    Ok(())
}

pub(crate) async fn keep_alive(client: &Client) -> Result<()> {
    let (api, Held { tokens, previous, .. }) = (Token::api(client), read(client).await?);
    let tokens = Vec::from_iter(tokens.into_iter().chain(previous));
    let live = api.list(&ListParams::default().labels(LABEL)).await?;
    for revoked in live.iter().filter(|secret| tokens.iter().all(|(_, token)| token.object_name() != secret.name_any()))
    {
        api.delete_opt(&revoked.name_any(), &DeleteParams::default()).await?;
    }
    for (group, token) in &tokens {
        let secret = live.iter().find(|secret| secret.name_any() == token.object_name());
        let expiry = secret.and_then(|secret| text(secret, "expiration")?.parse::<Timestamp>().ok());
        if expiry.is_none_or(|expiry| expiry < Timestamp::now() + LIFETIME / 2) {
            put(&api, group, token.secret(LIFETIME, &format!("{BEARERS},{BEARERS}:{group}"))).await?;
        }
    }
    Ok(())
}

async fn put(api: &Api<Secret>, group: &str, mut secret: Secret) -> Result<()> {
    secret.labels_mut().insert(LABEL.into(), group.into());
    api.patch(&secret.name_any(), &PatchParams::apply("kubeplumb").force(), &Patch::Apply(&secret)).await?;
    Ok(())
}

fn text<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok()
}

//! The cluster's releases as an operator sees them, and publishing the next.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Client, ResourceExt};
use kubeplumb_protocol::{Bundle, BundleRef, Refusal, Release, Secrets, Signed, SigningKey, Trust};

use crate::NodeInfo;
use crate::add_on_record::{self, AddOnRecord};
use crate::names::{BUNDLE_LABEL, HEAD, ROLLOUT};
use crate::rollout::Rollout;
use crate::store::{self, BadBundle, KEPT_RELEASES};

#[derive(Debug, thiserror::Error)]
#[error("the cluster has changed since this was planned, so plan again")]
pub struct Overtaken;

#[derive(Debug, thiserror::Error)]
#[error("this cluster needs a newer kubeplumb, since {0} is in a format that this one does not know: upgrade it")]
pub struct NeedsNewer(pub String);

pub struct SignedRelease {
    pub release: Release,
    pub signed: Signed,
}

#[derive(Default)]
pub struct ReleaseHistory {
    /// Only the genuine ones, newest first.
    pub releases: Vec<SignedRelease>,
    /// As of the newest.
    pub trust: Trust,
    /// Why nodes will not follow the `release` ConfigMap as it stands.
    pub refusal: Option<String>,
    pub rollout: Rollout,
    pub add_ons: AddOnRecord,
    maps: BTreeMap<String, ConfigMap>,
}

impl ReleaseHistory {
    pub async fn read(client: &Client, pinned: &Trust) -> Result<Self> {
        let maps = store::config_maps(client).list(&ListParams::default()).await?;
        Self::of(maps.items, pinned)
    }

    /// Fails with `NeedsNewer` for a genuine release that it cannot read, which must not be taken for a forged one.
    pub fn of(maps: Vec<ConfigMap>, pinned: &Trust) -> Result<Self> {
        let maps: BTreeMap<_, _> = maps.into_iter().map(|map| (map.name_any(), map)).collect();
        let stored: Vec<Signed> = maps.values().filter_map(store::signed_in).collect();

        let mut accepted = Vec::new();
        for signed in &stored {
            match pinned.accept(signed) {
                Ok((envelope, trust)) => accepted.push((envelope.sequence, trust, signed)),
                Err(Refusal::Format(_)) if signed.signer().is_some_and(|signer| pinned.signers.contains(&signer)) => {
                    bail!(NeedsNewer("one of its releases".into()))
                }
                Err(_) => {}
            }
        }
        let (mut trust, mut releases) = (pinned.clone(), Vec::new());
        // A copy with its signature intact is the better one to keep.
        let newest = accepted.into_iter().max_by_key(|(sequence, _, signed)| (*sequence, signed.signer().is_some()));
        if let Some((sequence, next, signed)) = newest {
            trust = next;
            let unreadable = || NeedsNewer(format!("release {sequence}"));
            let release = signed.open().map_err(|_| unreadable())?;
            for (name, reference) in release.groups.values().map(|reference| (reference.name(), reference)) {
                let bundle = store::bundle_in(maps.get(&name), &name, &reference.digest);
                ensure!(!matches!(bundle, Err(BadBundle::Format(_))), unreadable());
            }
            let earlier: BTreeMap<_, _> =
                stored.iter().filter(|it| release.vouches_for(it)).map(|it| (it.digest(), it)).collect();
            for &signed in release.earlier.iter().filter_map(|digest| earlier.get(digest)) {
                releases.push(SignedRelease { release: signed.open()?, signed: signed.clone() });
            }
            releases.insert(0, SignedRelease { release, signed: signed.clone() });
        }
        let refusal = match maps.get(HEAD).map(|map| store::signed_in(map).unwrap_or_default()) {
            None => Some("the ConfigMap `release` is missing".to_owned()),
            Some(head) => trust.accept(&head).err().map(|refusal| refusal.to_string()),
        };
        let add_ons = AddOnRecord::in_map(maps.get(add_on_record::NAME));
        Ok(Self { releases, trust, refusal, add_ons, rollout: Rollout::in_map(maps.get(ROLLOUT)), maps })
    }

    pub fn newest(&self) -> Option<&Release> {
        self.releases.first().map(|entry| &entry.release)
    }

    /// It is for the caller to say whose signature counts.
    pub fn state(&self) -> Option<crate::SignedState> {
        crate::SignedState::in_map(self.maps.get(crate::names::STATE)?)
    }

    pub fn release(&self, sequence: u64) -> Option<&Release> {
        self.releases.iter().map(|entry| &entry.release).find(|release| release.sequence == sequence)
    }

    pub fn has_failed(&self, release: u64) -> bool {
        self.rollout.failed.contains(&release) || self.add_ons.failed.contains(&release)
    }

    /// The version of that add-on which last became ready.
    pub fn ready_add_on(&self, name: &str) -> Option<&BundleRef> {
        self.release(self.add_ons.applied.get(name)?.ready_in?)?.add_ons.get(name)
    }

    pub fn bundle(&self, reference: &BundleRef) -> Result<Bundle, BadBundle> {
        store::bundle_in(self.maps.get(&reference.name()), &reference.name(), &reference.digest)
    }

    pub fn bundle_named(&self, name: &str) -> Result<Bundle, BadBundle> {
        store::bundle_in(self.maps.get(name), name, store::digest_in_name(name))
    }

    /// Also replaces a copy that is missing or was altered.
    pub async fn put_bundle(&self, client: &Client, bundle: &Bundle, secrets: &Secrets) -> Result<()> {
        if bundle.has_secrets() {
            let data = secrets.0.iter().map(|(digest, value)| (digest.clone(), ByteString(value.0.clone())));
            store::put_secret(client, &bundle.reference().name(), data.collect()).await?;
        }
        self.put(client, store::bundle_map(bundle)).await
    }

    /// Fails with `Overtaken` unless the head is still the one that was read.
    pub async fn publish(
        &self,
        client: &Client,
        mut release: Release,
        key: &SigningKey,
        members: &[NodeInfo],
    ) -> Result<Trust> {
        let is_kept = |(age, entry): &(usize, &SignedRelease)| {
            *age + 1 < KEPT_RELEASES
                || [self.rollout.last_good, self.rollout.good_before].contains(&entry.release.sequence)
                || self.add_ons.applied.values().any(|it| it.ready_in == Some(entry.release.sequence))
        };
        let kept: Vec<&SignedRelease> =
            self.releases.iter().enumerate().filter(is_kept).map(|(_, entry)| entry).collect();
        release.earlier = kept.iter().map(|entry| entry.signed.digest()).collect();
        let signed = release.sign(key)?;
        let (_, trust) = self.trust.accept(&signed).context("the nodes would refuse this release")?;
        if let Some(previous) = self.releases.first() {
            self.put(client, archive(&previous.release, &previous.signed)).await?;
        }

        let api = store::config_maps(client);
        let mut head = store::release_map(HEAD, &signed);
        head.metadata.resource_version = self.maps.get(HEAD).and_then(ResourceExt::resource_version);
        let written = match head.metadata.resource_version {
            Some(_) => api.replace(HEAD, &PostParams::default(), &head).await,
            None => api.create(&PostParams::default(), &head).await,
        };
        match written {
            Err(kube::Error::Api(status)) if status.is_conflict() || status.is_already_exists() => Err(Overtaken)?,
            other => other?,
        };

        // The release is out, and may already be restarting the API server. The next one does what is left.
        let releases: Vec<&Release> = kept.iter().map(|entry| &entry.release).chain([&release]).collect();
        if self.put(client, archive(&release, &signed)).await.is_ok() {
            let _ = self.prune(client, &releases, members).await;
        }
        Ok(trust)
    }

    async fn put(&self, client: &Client, map: ConfigMap) -> Result<()> {
        let api = store::config_maps(client);
        match self.maps.get(&map.name_any()) {
            Some(present) if present.data == map.data => return Ok(()),
            Some(_) => drop(api.delete_opt(&map.name_any(), &DeleteParams::default()).await?),
            None => {}
        }
        store::made(api.create(&PostParams::default(), &ConfigMap { immutable: Some(true), ..map }).await)
    }

    async fn prune(&self, client: &Client, kept: &[&Release], members: &[NodeInfo]) -> Result<()> {
        let mut needed = BTreeSet::from([HEAD.to_owned()]);
        for release in kept {
            needed.insert(archive_name(release));
            needed.extend(release.groups.values().chain(release.add_ons.values()).map(BundleRef::name));
        }
        for member in members {
            needed.extend(member.report.iter().map(|report| report.bundle.clone()));
            needed.extend(member.labels.get(BUNDLE_LABEL).cloned());
        }
        let is_ours = |map| store::holds_a_bundle(map) || store::signed_in(map).is_some();
        for (name, _) in self.maps.iter().filter(|(name, map)| is_ours(map) && !needed.contains(*name)) {
            // Whoever can write ConfigMaps must not get to choose which Secret goes.
            if self.bundle_named(name).is_ok_and(|bundle| bundle.reference().name() == *name) {
                store::secret_objects(client).delete_opt(name, &DeleteParams::default()).await?;
            }
            store::config_maps(client).delete_opt(name, &DeleteParams::default()).await?;
        }
        Ok(())
    }
}

/// The newest release that has gone round with no failure, or else the newest, with what to pin from now on.
pub async fn last_good(client: &Client, trust: &Trust) -> Result<Option<(Release, Trust)>> {
    let Some(signed) = store::head(client).await? else { return Ok(None) };
    let (trust, newest) = (trust.accept(&signed)?.1, signed.open()?);
    let good = Rollout::read(client).await?.last_good;
    let archived =
        store::config_maps(client).get_opt(&format!("{HEAD}-{good}")).await?.as_ref().and_then(store::signed_in);
    let vouched = archived.filter(|signed| newest.vouches_for(signed));
    Ok(Some((vouched.map_or(Ok(newest), |signed| signed.open())?, trust)))
}

fn archive_name(release: &Release) -> String {
    format!("{HEAD}-{}", release.sequence)
}

fn archive(release: &Release, signed: &Signed) -> ConfigMap {
    store::release_map(&archive_name(release), signed)
}

#[cfg(test)]
mod tests {
    use kubeplumb_protocol::format::Document;
    use kubeplumb_protocol::sha256;

    use super::*;
    use kubeplumb_protocol::Envelope;

    #[test]
    fn a_genuine_release_that_cannot_be_read_is_not_taken_for_a_forged_one() {
        let (key, stranger) = (SigningKey::generate().unwrap(), SigningKey::generate().unwrap());
        let pinned = Trust::initial("id", [key.signer()].into());
        let later_bundle = Bundle::default().encode().replace("\"format\":1", "\"format\":99");
        let reference = BundleRef { group: "a".into(), digest: sha256(&later_bundle) };
        let release = Release { cluster: "id".into(), sequence: 1, ..Release::default() };
        let with_bundle = Release { groups: [("a".into(), reference.clone())].into(), ..release.clone() };
        let in_envelope = |body: String| (Envelope::new(&release, &body).encode(), body);
        for (text, body) in [
            in_envelope(r#"{"format":99}"#.into()),
            in_envelope(release.encode().replacen('{', r#"{"later":true,"#, 1)),
            in_envelope(with_bundle.encode()),
            (r#"{"format":99}"#.into(), String::new()),
        ] {
            let read = |key| {
                let head = store::release_map(HEAD, &Signed::new(text.clone(), body.clone(), key).unwrap());
                let bundle = store::config_map(&reference.name(), [("bundle.json", later_bundle.clone())]);
                ReleaseHistory::of(vec![head, bundle], &pinned)
            };
            assert!(read(&key).is_err_and(|error| error.is::<NeedsNewer>()), "{text} {body}");
            assert!(read(&stranger).unwrap().refusal.is_some(), "a stranger must not lock the operator out");
        }
    }
}

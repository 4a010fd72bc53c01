//! Signed releases, and their rollout through the Kubernetes API.

//! How a node's programs read their configuration.

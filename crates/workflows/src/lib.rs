//! What each command does, reported as events.

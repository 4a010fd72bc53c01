//! Files that kubeplumb does not own, and that override a setting.

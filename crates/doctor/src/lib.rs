//! Rules that find settings which are not in effect.

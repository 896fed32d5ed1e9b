//! The control plane's rules and routes, over small ports. Nothing here holds a key that decrypts.

pub mod ports;

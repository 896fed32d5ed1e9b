//! The control plane's rules and routes, over small ports.

//! The control plane's ports on a folder and SQLite.

//! The agent: keys, chunking, the tree, backup and restore.

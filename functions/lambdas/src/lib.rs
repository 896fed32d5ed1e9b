//! The control plane on the Lambda runtime.

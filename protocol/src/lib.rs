//! What the agent and the control plane both parse.

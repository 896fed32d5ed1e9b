//! Tests of the stack as deployed on LocalStack. `scripts/test stack` runs them, or by hand:
//!
//! ```sh
//! scripts/local-aws up && scripts/local-aws deploy && eval "$(scripts/local-aws env)"
//! cargo test --workspace --test stack --test whole_stack
//! ```

mod alerts;
mod bucket;
mod care;
mod copies;
mod deployed;
mod estate;
mod exposure;
mod fleet;
mod hosts;
mod serving;
#[path = "../contract/suite/mod.rs"]
mod suite;
#[allow(dead_code, unused_imports, reason = "the command line's tests use the rest")]
#[path = "../cli/support/mod.rs"]
mod support;

mod contract {
    crate::contract!(crate::deployed::Deployed::new());
}
mod tickets;

//! Tests of the stack as deployed on LocalStack. `scripts/test stack` runs them, or by hand:
//!
//! ```sh
//! scripts/local-aws up && scripts/local-aws deploy && eval "$(scripts/local-aws env)"
//! cargo test --workspace --test stack
//! ```

mod bucket;
mod deployed;
#[path = "../contract/suite/mod.rs"]
mod suite;

mod contract {
    crate::contract!(crate::deployed::Deployed::new());
}

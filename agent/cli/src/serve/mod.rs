//! `holdfast serve`: the control plane behind HTTP, with its own signed URLs and its own scheduler.
//!
//! It holds no key that decrypts, and nothing that matters only in memory, so it may be killed at any moment.

mod alerts;
mod permit;
mod plane;
mod relay;
mod routes;
mod runs;
mod schedule;
mod site;
mod state;
mod tls;
mod transfers;

pub use alerts::{Alerts, watch};
pub use routes::answer;
pub use schedule::{Periods, schedule};
pub use site::Site;
pub use state::State;
pub use tls::{Tls, origins};

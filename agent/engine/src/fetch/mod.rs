//! Reads the chunks of many files, or of one long one, so that each frame is fetched once and memory stays flat.
//!
//! The tree is read twice. The first pass, the [`Survey`], notes how far along each chunk is last needed. In the
//! second, a [`Supply`] is told which chunks are wanted. It fetches a frame when the first of them needs it, hands over
//! all that is wanted of it by then, and keeps in scratch space those of its chunks that the survey says are still to
//! come.
//!
//! ```text
//! tree ─▶ survey ─▶ uses ───────────────────┐
//!                                           ▼
//! tree ─▶ wants, by frame ─▶ fetch ─▶ open, keep ─▶ check, put slices together ─▶ sink
//!               │                           ▼         ▲
//!               └───────────────────▶ scratch space ──┘
//! (the caller's thread)    (network)    (every core)
//! ```
//!
//! Both passes count a *position*: the size of all the files so far. The survey and the scratch space only save
//! fetches. Whatever they lack or get wrong is fetched again, and every chunk is checked against its id either way.

mod delivery;
mod further_names;
mod supply;
mod tree;
mod uses;

pub(crate) use self::delivery::{Delivered, Sink};
pub(crate) use self::further_names::FurtherNames;
pub(crate) use self::supply::Supply;
pub(crate) use self::tree::prefetch_tree;
pub(crate) use self::uses::{Survey, Uses, position_at};

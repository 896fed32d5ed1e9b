//! Arguments that several commands share, and how each becomes a library's setting.

mod drill;
mod globals;
mod select;
mod storage;
mod waiting;

pub use drill::DrillArgs;
pub use globals::Globals;
pub use select::{FilterArgs, SnapshotsArgs};
pub use storage::{ClassArg, LockModeArg, SpeedArg};
pub use waiting::{WaitArgs, describe_backup};

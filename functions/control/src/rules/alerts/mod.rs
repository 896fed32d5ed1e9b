//! Status and alerts. `docs/reference/status.md` and `docs/reference/alerts.md` give the rules.
//!
//! Each host has one row with a summary of its snapshots, its jobs and its alerts. A commit renews the row in the
//! transaction that lists the snapshot, and the runs renew it at their end. The host's reports bring its jobs up to date.

mod channels;
mod collapse;
mod commit;
mod deliver;
mod drills;
mod history;
mod hold;
mod job_reports;
mod job_state;
mod new_backup;
mod notice;
mod review;
mod rewrite;
mod status;
mod thresholds;
mod vault_problems;

pub use self::channels::{Channel, test_channels};
pub use self::commit::check_new_backup;
pub use self::deliver::{WatchReport, watch};
pub use self::drills::take_drill;
pub use self::history::{history, order_after, refresh_status, refresh_statuses};
pub use self::hold::{apply, is_held, log_and_apply, status_row};
pub use self::job_reports::take_reports;
pub use self::new_backup::COMPARISON_WINDOW;
pub use self::notice::{Notice, alert_json};
pub use self::review::{WatchedHost, review, status_rows};
pub use self::status::{host_status, vault_status};
pub use self::thresholds::rules_in_force;
pub use self::vault_problems::is_reminder_due;

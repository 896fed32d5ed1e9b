//! The handlers of the calls. Each checks its request, and then uses the lower layers.
//!
//! The table has checked the caller before a handler runs. A call may be the repeat of one whose reply was lost, so a
//! handler must recognise its own earlier work.

pub mod backup;
pub mod check_in;
pub mod copy;
pub mod create;
pub mod damage;
pub mod download;
pub mod evidence;
pub mod fence;
pub mod groups;
pub mod hosts;
pub mod import;
pub mod invitations;
pub mod job_health;
pub mod jobs;
pub mod keyrings;
pub mod leftovers;
pub mod lookup;
pub mod manifests;
pub mod policies;
pub mod purges;
pub mod quotas;
pub mod read;
pub mod revise;
pub mod rewrite;
pub mod runs;
pub mod scratch;
pub mod share;
pub mod space;
pub mod status;
pub mod suspect_uploads;
pub mod tags;
pub mod tokens;
pub mod trash;

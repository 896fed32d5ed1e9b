mod list;
mod push;
mod subscribe;

use anyhow::Result;

use crate::context::Context;
use crate::exit::Exit;

pub(super) use self::subscribe::{SubscriptionArgs, describe};

/// Give jobs and their schedules to hosts from one place
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:\n  holdfast job push laptops.toml --group laptops\n  holdfast job list")]
pub enum Job {
    Push(push::Push),
    List(list::List),
    Show(push::Show),
    Remove(push::Remove),
    Subscribe(subscribe::Subscribe),
    /// On a host, take the latest jobs and schedule them now. A schedule does this every hour
    #[command(after_help = "It exits 3 if it refused something.\n\nExample:\n  holdfast job fetch")]
    Fetch,
    /// On a host, stop taking pushed jobs, and remove their schedules
    #[command(after_help = "Example:\n  holdfast job unsubscribe")]
    Unsubscribe,
}

impl Job {
    pub fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Push(command) => command.run(context),
            Self::List(command) => command.run(context),
            Self::Show(command) => command.run(context),
            Self::Remove(command) => command.run(context),
            Self::Subscribe(command) => command.run(context),
            Self::Fetch => subscribe::fetch(context),
            Self::Unsubscribe => subscribe::unsubscribe(context),
        }
    }
}

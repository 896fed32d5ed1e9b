use anyhow::Result;

use crate::context::Context;
use crate::exit::Exit;

/// Show the fleet's health and its files in a browser on this machine, until Ctrl-C
#[derive(clap::Args)]
#[command(after_help = "It prints a link that signs one browser in, once. Press Enter for another.\n\n\
                        Examples:\n  holdfast console\n  holdfast console --port 8741 --stack Holdfast")]
pub struct Console {
    /// The port on 127.0.0.1, for bookmarks or an SSH tunnel [default: any free one]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1024..))]
    port: Option<u16>,
}

impl Console {
    pub fn run(self, context: &Context) -> Result<Exit> {
        crate::console::serve(context, self.port.unwrap_or(0))
    }
}

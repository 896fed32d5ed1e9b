use anyhow::Result;

use crate::context::Context;
use crate::exit::Exit;

/// Print the OpenAPI document of a vault's API
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast openapi > openapi.json")]
pub struct Openapi {}

impl Openapi {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let document = holdfast_control::openapi();
        let text = format!("{document:#}");
        context.terminal.result(document, text.lines())?;
        Ok(Exit::Done)
    }
}

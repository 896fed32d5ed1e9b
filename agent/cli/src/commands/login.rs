use anyhow::Result;
use holdfast_plumbing::location::as_bucket_url;
use holdfast_session::login;
use holdfast_session::vault::{Vault, chosen_location};
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;

/// Keep an admin token on this machine, under the passphrase, so that later commands need only that
#[derive(clap::Args)]
#[command(
    after_help = "`holdfast token revoke NAME` ends it. For s3://, it keeps the endpoint and the key that the AWS \
                        variables give, in a file that only you can read.\n\n\
                        Examples:\n  holdfast login --vault https://HOST/v1/vaults/ID --token-file token.txt\n  \
                        holdfast login --vault https://HOST/v1/vaults/ID --stack Holdfast\n  \
                        holdfast login --vault s3://BUCKET/PREFIX"
)]
pub struct Login {}

impl Login {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let chosen = chosen_location(&context.session)?;
        if let Some(url) = as_bucket_url(&chosen) {
            login::log_in_to_bucket(&context.session, url)?;
            let line = format!("Logged in to {url}");
            return context.terminal.summary(json!({"vault": url, "name": null}), vec![line]).map(|()| Exit::Done);
        }
        let vault = Vault::open(&context.session)?;
        let location = vault.location.to_string_lossy();
        let name = login::log_in(&vault)?;
        let line = format!("Logged in to {location} as {name}. From now on the passphrase is enough here");
        context.terminal.summary(json!({"vault": location, "name": name}), vec![line]).map(|()| Exit::Done)
    }
}

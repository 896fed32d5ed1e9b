//! The arguments that choose snapshots.

use anyhow::Result;
use clap::builder::{OsStringValueParser, TypedValueParser};
use holdfast_engine::Client;
use holdfast_plumbing::parse;
use holdfast_protocol::Timestamp;
use holdfast_protocol::records::Snapshot;
use holdfast_session::select::{self, Filter, SnapshotSpec};
use holdfast_session::vault::Vault;

#[derive(clap::Args)]
pub struct FilterArgs {
    /// Only this host's snapshots
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Only snapshots with this tag; if repeated or a list with commas, with all of them
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Only snapshots from before this time, such as 2026-03-14, '2026-03-14 09:30' or '3d ago'
    #[arg(long, value_name = "TIME", value_parser = parse::time)]
    before: Option<Timestamp>,
    /// Only snapshots from this time or later
    #[arg(long, value_name = "TIME", value_parser = parse::time, visible_alias = "since")]
    after: Option<Timestamp>,
}

impl FilterArgs {
    pub fn to_filter(&self) -> Filter {
        Filter { host: self.host.clone(), tags: self.tags.clone(), before: self.before, after: self.after }
    }
}

#[derive(clap::Args)]
pub struct SnapshotsArgs {
    /// The start of a snapshot's id, or `latest` [default: all outside the trash]
    #[arg(value_name = "ID", value_parser = OsStringValueParser::new().try_map(SnapshotSpec::parse_whole))]
    specs: Vec<SnapshotSpec>,
    #[command(flatten)]
    filter: FilterArgs,
}

impl SnapshotsArgs {
    /// Whether they were asked for one by one.
    pub fn are_named(&self) -> bool {
        !self.specs.is_empty()
    }

    /// Whether they were named, or narrowed in any way.
    pub fn are_chosen(&self) -> bool {
        let FilterArgs { host, tags, before, after } = &self.filter;
        self.are_named() || host.is_some() || !tags.is_empty() || before.is_some() || after.is_some()
    }

    pub fn pick(&self, vault: &Vault, client: &Client) -> Result<Vec<Snapshot>> {
        select::pick_several(vault, client, &self.specs, &self.filter.to_filter())
    }
}

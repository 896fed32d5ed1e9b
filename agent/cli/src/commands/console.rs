use std::io::IsTerminal;
use std::sync::Arc;
use std::{io, thread};

use anyhow::Result;
use serde_json::json;

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::Terminal;

/// Show the fleet's health and its files in a browser on this machine, until Ctrl-C
#[derive(clap::Args)]
#[command(
    after_help = "It prints a link that signs one browser in, once. Press Enter for another, or use --new-link.\n\n\
                        Examples:\n  holdfast console\n  holdfast console --port 8741 --stack Holdfast\n  \
                        holdfast console --new-link"
)]
pub struct Console {
    /// The port on 127.0.0.1, for bookmarks or an SSH tunnel [default: any free one]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1024..))]
    port: Option<u16>,
    /// Print a new link to a console that you have started with no terminal, and exit
    #[arg(long)]
    new_link: bool,
}

impl Console {
    pub fn run(self, context: &Context) -> Result<Exit> {
        let terminal = Arc::clone(&context.terminal);
        if self.new_link {
            print_link(&terminal, &holdfast_console::request_link(&context.session.home, self.port)?)?;
            return Ok(Exit::Done);
        }
        let has_terminal = io::stdin().is_terminal();
        let console = holdfast_console::Console::open(&context.session, self.port, has_terminal)?;
        context.stop_gently()?;
        if !terminal.json && !terminal.quiet {
            let another = if has_terminal {
                "Enter prints another, and Ctrl-C stops"
            } else {
                "`holdfast console --new-link` prints another"
            };
            terminal.note("note", format!("this link signs one browser in, once; {another}"));
        }
        let access = console.access();
        print_link(&terminal, &access.new_link())?;
        thread::spawn(move || {
            io::stdin().lines().map_while(Result::ok).try_for_each(|_| print_link(&terminal, &access.new_link()))
        });
        let report = &context.report;
        console.run(|| report.check_interrupt().is_err())?;
        Ok(Exit::Done)
    }
}

fn print_link(terminal: &Terminal, link: &str) -> Result<()> {
    terminal.result(json!({"type": "link", "url": link}), [link])
}

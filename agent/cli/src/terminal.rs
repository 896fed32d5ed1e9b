//! All that is printed. Results go to standard output, and everything else to standard error.
//!
//! Names come from other machines, so every line is escaped here, once.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use holdfast_engine::tree::{Escaped, TreePath};
use holdfast_engine::{Listener, Report};
use holdfast_plumbing::format::count;
use holdfast_protocol::Bytes;
use holdfast_session::Frontend;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use crate::answer::Answer;
use crate::exit::Exit;

const LISTING_BYTES: usize = 64 << 10;
const REDRAW: Duration = Duration::from_millis(100);
const UNMEASURED: &str = "{spinner} {binary_bytes}, {binary_bytes_per_sec}, {msg}";
const MEASURED: &str = "{wide_bar} {binary_bytes}/{binary_total_bytes}, {binary_bytes_per_sec}, {eta} left, {msg}";

pub struct Terminal {
    pub json: bool,
    pub quiet: bool,
    bar: ProgressBar,
    output_reserved: AtomicBool,
    copies_problems_to_log: AtomicBool,
}

pub struct Listing {
    json: bool,
    out: BufWriter<io::Stdout>,
}

impl Listing {
    pub fn print(
        &mut self,
        json: impl FnOnce() -> Value,
        line: impl FnOnce() -> String,
    ) -> holdfast_engine::Result<()> {
        let line = if self.json { json().to_string() } else { escaped(line()) } + "\n";
        self.out.write_all(line.as_bytes()).map_err(output_error)
    }

    pub fn finish(mut self) -> holdfast_engine::Result<()> {
        self.out.flush().map_err(output_error)
    }
}

pub fn output_error(cause: io::Error) -> holdfast_engine::Error {
    holdfast_engine::Error::io("write the output", cause)
}

/// A reader that has seen enough, such as `head`, is no failure.
fn ignore_broken_pipe(printed: io::Result<()>) -> Result<()> {
    Ok(printed.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?)
}

pub fn escaped(text: impl Display) -> String {
    Escaped(text.to_string().as_bytes()).to_string()
}

impl Terminal {
    pub fn new(json: bool, quiet: bool) -> Self {
        Self {
            json,
            quiet,
            bar: ProgressBar::hidden(),
            output_reserved: AtomicBool::new(false),
            copies_problems_to_log: AtomicBool::new(false),
        }
    }

    /// Prints a result: `json` for scripts, or else `lines`.
    pub fn result<L: Display>(&self, json: Value, lines: impl IntoIterator<Item = L>) -> Result<()> {
        let mut out = io::stdout().lock();
        let printed = self.bar.suspend(|| {
            if self.json {
                writeln!(out, "{json}")
            } else {
                lines.into_iter().try_for_each(|line| writeln!(out, "{}", escaped(line)))
            }
        });
        ignore_broken_pipe(printed)
    }

    /// Prints text that is in another program's format, and escaped by its rules.
    pub fn verbatim(&self, text: &str) -> Result<()> {
        ignore_broken_pipe(io::stdout().write_all(text.as_bytes()))
    }

    /// Like [`Self::result`], for what `--quiet` leaves out.
    pub fn summary(&self, json: Value, lines: Vec<String>) -> Result<()> {
        self.result(json, lines.into_iter().filter(|_| !self.quiet))
    }

    /// Says something beside the result.
    pub fn note(&self, kind: &str, message: impl Display) {
        self.log_problem(kind, &message);
        self.print_note(kind, message);
    }

    /// Like [`Self::note`], for what must not go to the log.
    pub fn print_note(&self, kind: &str, message: impl Display) {
        self.aside(json!({"type": kind, "message": message.to_string()}), format!("{kind}: {message}"));
    }

    /// Prints a script's summary beside a result that has standard output to itself.
    pub fn json_aside(&self, json: Value) {
        if self.json {
            self.aside(json, String::new());
        }
    }

    /// For results too long to hold, or to write a line at a time.
    pub fn listing(&self) -> Listing {
        let capacity = if io::stdout().is_terminal() { 0 } else { LISTING_BYTES };
        Listing { json: self.json, out: BufWriter::with_capacity(capacity, io::stdout()) }
    }

    /// Sends missed paths to standard error from now on, since standard output carries raw bytes.
    pub fn reserve_output(&self) {
        self.output_reserved.store(true, Ordering::Relaxed);
    }

    fn aside(&self, json: Value, text: String) {
        self.print_log_line(&if self.json { json.to_string() } else { escaped(text) });
    }

    /// Prints a line that is escaped already to standard error, clear of the progress bar.
    pub fn print_log_line(&self, line: &str) {
        // There is nowhere left to report a failure to write here.
        let _ = self.bar.suspend(|| writeln!(io::stderr(), "{line}"));
    }

    /// For a log that is read later, apart from what was printed.
    pub fn copy_problems_to_log(&self) {
        self.copies_problems_to_log.store(true, Ordering::Relaxed);
    }

    fn log_problem(&self, kind: &str, message: impl Display) {
        if !self.copies_problems_to_log.load(Ordering::Relaxed) {
            return;
        }
        match kind {
            "error" => tracing::error!("{message}"),
            "warning" => tracing::warn!("{message}"),
            "missed" => tracing::warn!("missed {message}"),
            _ => {}
        }
    }

    pub fn fail(&self, error: &anyhow::Error) -> Exit {
        let exit = Exit::of(error);
        let message = format!("{error:#}");
        self.log_problem("error", &message);
        self.aside(json!({"type": "error", "exit": exit as u8, "message": message}), format!("error: {message}"));
        exit
    }

    /// Like [`Self::fail`], with the commands to run instead.
    pub fn answer(&self, exit: Exit, Answer { message, commands, notes }: &Answer) -> Exit {
        let commands = Vec::from_iter(commands.iter().map(ToString::to_string));
        self.log_problem("error", message);
        let json = json!({"type": "error", "exit": exit as u8, "message": message, "commands": commands});
        self.aside(json, format!("error: {message}{}", if commands.is_empty() { "" } else { ":" }));
        if !self.json {
            commands.iter().for_each(|command| self.print_log_line(&escaped(format!("  {command}"))));
        }
        notes.iter().for_each(|note| self.print_note("note", note));
        exit
    }

    /// Shows the tally's bytes on a bar until the result is dropped, if there is a terminal to show it on.
    pub fn progress(&self, report: &Arc<Report>) -> Option<Progress> {
        if self.json || self.quiet || !io::stderr().is_terminal() {
            return None;
        }
        let bar = self.bar.clone();
        let report = Arc::clone(report);
        bar.reset();
        bar.set_style(style(UNMEASURED));
        bar.set_draw_target(ProgressDrawTarget::stderr());
        std::thread::spawn(move || {
            while !bar.is_finished() {
                bar.set_message(count(report.counters.files.get(), "file"));
                bar.set_position(report.counters.bytes.get());
                let planned = report.counters.planned_bytes.get();
                if planned > 0 && bar.length() != Some(planned) {
                    bar.set_length(planned);
                    bar.set_style(style(MEASURED));
                }
                std::thread::sleep(REDRAW);
            }
        });
        Some(Progress(self.bar.clone()))
    }
}

impl Frontend for Terminal {
    fn is_attended(&self) -> bool {
        io::stdin().is_terminal() || io::stderr().is_terminal()
    }

    fn ask_secret(&self, question: &str) -> io::Result<Zeroizing<String>> {
        rpassword::prompt_password(question).map(Zeroizing::new)
    }

    fn inform(&self, message: &str) {
        self.note("note", message);
    }
}

impl Listener for Terminal {
    fn missed(&self, path: &TreePath, cause: &str) {
        if self.json {
            self.log_problem("missed", format_args!("{path}: {cause}"));
            let mut missed = path_json(&path.to_slashes());
            missed["type"] = "missed".into();
            missed["cause"] = cause.into();
            if self.output_reserved.load(Ordering::Relaxed) {
                return self.json_aside(missed);
            }
            // The summary will fail in the same way, and be noticed.
            let _ = self.result(missed, [""; 0]);
        } else {
            self.note("missed", format!("{path}: {cause}"));
        }
    }

    fn warning(&self, message: &str) {
        self.note("warning", message);
    }

    fn renamed(&self, path: &TreePath, name: &str, cause: &str) {
        if self.json {
            let mut renamed = path_json(&path.to_slashes());
            renamed["type"] = "renamed".into();
            renamed["name"] = name.into();
            renamed["cause"] = cause.into();
            // The summary will fail in the same way, and be noticed.
            let _ = self.result(renamed, [""; 0]);
        } else {
            self.note("renamed", format!("{path} to {name}: {cause}"));
        }
    }
}

pub struct Progress(ProgressBar);

impl Progress {
    /// A way to give the total, once it is known, from any thread.
    pub fn total_setter(&self) -> impl FnOnce(u64) + Send + 'static {
        let bar = self.0.clone();
        move |total| {
            bar.set_length(total);
            bar.set_style(style(MEASURED));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        self.0.set_draw_target(ProgressDrawTarget::hidden());
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

/// `path`, and also `path_base64` when the name is not UTF-8, so that nothing is lost.
pub fn path_json(path: &[u8]) -> Value {
    match std::str::from_utf8(path) {
        Ok(text) => json!({"path": text}),
        Err(_) => json!({"path": String::from_utf8_lossy(path), "path_base64": Bytes(path.to_vec())}),
    }
}

/// Lines whose columns line up.
pub fn table(rows: &[Vec<String>]) -> Vec<String> {
    let rows: Vec<Vec<_>> = rows.iter().map(|row| row.iter().map(escaped).collect()).collect();
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line =
        |row: &Vec<String>| row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>();
    rows.iter().map(|row| line(row).trim_end().to_owned()).collect()
}

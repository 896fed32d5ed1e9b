//! The other tools' commands that remove something. None is run for the user but a plain `forget`, and a dry run is
//! answered only with commands that change nothing.

use holdfast_plumbing::parse;

use super::line::{Line, Meaning};
use super::options::Handling::{Converted, Lacking, Needless, Taken};
use super::options::{Table, in_unit, is_count};
use super::saving::anchored;
use crate::answer::Suggestion;

/// What stands for a rule with no limit.
const FOR_EVER: &str = "1000y";

pub const POLICY: Table = &[
    ("--keep-hourly=", Converted(|count| in_unit("--keep-hourly", count, "h"))),
    ("--keep-daily=", Converted(|count| in_unit("--keep-daily", count, "d"))),
    ("--keep-weekly=", Converted(|count| in_unit("--keep-weekly", count, "w"))),
    ("--keep-monthly=", Converted(|count| in_unit("--keep-monthly", count, "mo"))),
    ("--keep-yearly=", Converted(|count| in_unit("--keep-yearly", count, "y"))),
];

pub const KEEPING: Table = &[
    ("-l/--keep-secondly/--keep-last= -H/--keep-hourly= -d/--keep-daily= -w/--keep-weekly=", Taken),
    ("-m/--keep-monthly= -y/--keep-yearly= --keep-tag= --keep-within= --keep-within-hourly=", Taken),
    ("--keep-within-daily= --keep-within-weekly= --keep-within-monthly= --keep-within-yearly= --prune", Taken),
    ("--keep-minutely= --keep-13weekly= --keep-3monthly=", Lacking("a policy has no such rule")),
    ("-g/--group-by=", Lacking("each source of each host is always judged by itself")),
    ("--unsafe-allow-remove-all", Lacking("a source's newest snapshot goes only if it is named")),
    ("--compact -s --force --checkpoint-interval=", Needless),
];

pub const FREEING: Table = &[
    ("-n/--dry-run", Taken),
    ("-c --max-unused= --max-repack-size= --repack-cacheable-only --repack-small --repack-uncompressed", Needless),
    ("--repack-smaller-than= --unsafe-recover-no-free-space= --cleanup-commits --threshold=", Needless),
];

fn has_rules(line: &Line) -> bool {
    line.has(|name| name.starts_with("--keep-"))
}

/// The dry run comes first, since `maintain` also applies the policy, which may never have been looked at.
fn maintaining(line: &Line, is_dry_run: bool) -> Vec<Suggestion> {
    let real = (!is_dry_run).then(|| line.bare(&["maintain"]));
    [line.bare(&["maintain", "--dry-run"])].into_iter().chain(real).collect()
}

pub fn forget(line: &mut Line) -> Option<Meaning> {
    let (is_dry_run, prunes) = (line.take_flag("--dry-run"), line.take_flag("--prune"));
    if has_rules(line) {
        for id in line.take_operands() {
            line.leave_out(&id, "name snapshots or give rules, but not both");
        }
        return Some(thin(line, is_dry_run));
    }
    if is_dry_run {
        let message = "`forget` has no dry run; this shows what forgetting each snapshot would free";
        return Some(Meaning::Other(message, vec![line.bare(&["snapshots", "--frees"])]));
    }
    if !prunes {
        return Some(Meaning::Same(line.respelt()));
    }
    let forgetting = (!line.operands.is_empty()).then(|| line.respelt());
    let message = "forgotten snapshots stay in the trash for a lock period; `maintain` then frees their space, and it \
                   also applies the vault's policy";
    Some(Meaning::Other(message, forgetting.into_iter().chain(maintaining(line, false)).collect()))
}

/// restic's `prune` and borg's `compact` only free space. borg's `prune` applies rules.
pub fn prune(line: &mut Line) -> Option<Meaning> {
    let is_dry_run = line.take_flag("--dry-run");
    line.take_archive()?;
    if has_rules(line) {
        return Some(thin(line, is_dry_run));
    }
    let message = "`maintain` frees space, but it also moves to the trash what the vault's policy does not keep";
    Some(Meaning::Other(message, maintaining(line, is_dry_run)))
}

/// In the other tools' periods, `m` is a month.
fn period(text: &str) -> String {
    let text = text.to_lowercase();
    let parts = text.split_inclusive(|letter: char| letter.is_ascii_digit());
    let is_month = |part: &str| part.trim_end_matches(|letter: char| letter.is_ascii_digit()) == "m";
    parts.map(|part| if is_month(part) { part.replace('m', "mo") } else { part.to_owned() }).collect()
}

fn is_unlimited(count: &str) -> bool {
    count == "unlimited" || count.starts_with('-')
}

fn longest(periods: Vec<String>) -> Option<String> {
    periods.into_iter().max_by_key(|period| parse::period(period).map_or(0, |seconds| seconds.0))
}

/// The rules as `policy` takes them. Those that the default policy has and the user's lacks are turned off.
fn rules(line: &mut Line) -> Vec<(String, String)> {
    let mut rules = Vec::new();
    let (unlimited, last): (Vec<_>, Vec<_>) = line.take("--keep-last").into_iter().partition(|it| is_unlimited(it));
    rules.extend(last.last().map(|count| ("--keep-last".to_owned(), count.clone())));
    let within = line.take("--keep-within");
    let all = within.iter().map(|text| period(text)).chain(unlimited.iter().map(|_| FOR_EVER.to_owned()));
    rules.extend(longest(all.collect()).map(|period| ("--keep-all".to_owned(), period)));
    for (span, unit) in [("hourly", "h"), ("daily", "d"), ("weekly", "w"), ("monthly", "mo"), ("yearly", "y")] {
        let name = format!("--keep-{span}");
        let age = |count: String| match count {
            _ if is_unlimited(&count) => FOR_EVER.to_owned(),
            _ if is_count(&count) => format!("{count}{unit}"),
            _ => count,
        };
        let mut periods = Vec::from_iter(line.take(&name).into_iter().map(age));
        periods.extend(line.take(&format!("--keep-within-{span}")).iter().map(|text| period(text)));
        let off = ["daily", "weekly", "monthly"].contains(&span).then(|| "off".to_owned());
        rules.extend(longest(periods).or(off).map(|period| (name, period)));
    }
    // restic keeps those that have all the tags in a list. Keeping by each keeps them too.
    let tags = line.take("--keep-tag");
    rules.extend(tags.iter().flat_map(|list| list.split(',')).map(|tag| ("--keep-tag".to_owned(), tag.to_owned())));
    rules
}

fn thin(line: &mut Line, is_dry_run: bool) -> Meaning {
    const SCOPE: &str = "a policy is for the vault, one group or one host";
    let mut rules = rules(line);
    match &line.take("--host")[..] {
        [] => {}
        [host] => rules.insert(0, ("--host".to_owned(), host.clone())),
        _ => line.leave_out("--host", SCOPE),
    }
    for filter in ["--tag", "--before", "--after", "--now"] {
        if line.take_flag(filter) {
            line.leave_out(filter, SCOPE);
        }
    }
    let policy = |action| {
        rules.iter().fold(line.bare(&["policy", action]), |command, (name, value)| command.with_option(name, value))
    };
    let mut commands = vec![policy("preview")];
    if !is_dry_run {
        commands.extend([policy("set"), line.bare(&["maintain"])]);
    }
    line.note("a rule is an age, not a count: 7d keeps the first snapshot of each of the last 7 days");
    if line.is_partial && !is_dry_run {
        line.note("if the preview is right all the same, run it with `set` in place of `preview`");
    }
    Meaning::Other("the vault stores its policy, so set that once, and let `maintain` apply it", commands)
}

pub const DELETE: Table = &[
    ("-n/--dry-run", Taken),
    ("-s --force --keep-security-info -c/--checkpoint-interval=", Needless),
    ("--cache-only", Lacking("the cache's folder is safe to delete")),
];

pub fn delete(line: &mut Line) -> Option<Meaning> {
    let is_dry_run = line.take_flag("--dry-run");
    let archives = Vec::from_iter(line.take_archive()?.into_iter().chain(line.take_operands()));
    if archives.is_empty() {
        let message = "no command deletes a whole vault, and snapshots are forgotten by the ids that this lists";
        return Some(Meaning::Other(message, vec![line.bare(&["snapshots"])]));
    }
    let (message, words): (_, &[&str]) = if is_dry_run || line.is_partial {
        ("snapshots are forgotten by their ids, and an imported archive's name is a tag", &["snapshots"])
    } else {
        ("`forget` moves a snapshot to the trash, and an imported archive's name is a tag", &["forget", "latest"])
    };
    Some(Meaning::Other(message, archives.iter().map(|name| line.bare(words).with_option("--tag", name)).collect()))
}

pub const REWRITE: Table = &[
    ("-n/--dry-run -e/--exclude= --iexclude= --forget --target=", Taken),
    ("-H/--host= --tag=", Lacking("all snapshots are searched")),
    ("--exclude-file= --iexclude-file= --exclude-from= --pattern= --patterns-from=", Lacking("name each pattern")),
    ("--exclude-caches --exclude-if-present=", Lacking("only a backup can see those")),
    ("--new-host= --new-time=", Lacking("a snapshot's host and time cannot be changed")),
    ("--snapshot-summary --recompress", Needless),
];

pub fn rewrite(line: &mut Line) -> Option<Meaning> {
    let erases = line.take_flag("--forget");
    Some(erase(line, erases, |pattern| pattern.to_owned()))
}

pub fn recreate(line: &mut Line) -> Option<Meaning> {
    let is_one = line.take_archive()?.is_some();
    if is_one {
        line.leave_out("::ARCHIVE", "all snapshots are searched");
    }
    let erases = !line.take_flag("--target");
    Some(erase(line, erases, |pattern| anchored(pattern, "/")))
}

/// Even for a command that `erases`, only the dry run is given, since a purge reaches every snapshot and the trash.
fn erase(line: &mut Line, erases: bool, convert: fn(&str) -> String) -> Meaning {
    for operand in line.take_operands() {
        line.leave_out(&operand, "all snapshots are searched");
    }
    let erases = erases && !line.take_flag("--dry-run");
    let words: &[&str] = if erases { &["purge", "--dry-run"] } else { &["find"] };
    let mut commands = Vec::new();
    for (option, more) in [("--exclude", &[][..]), ("--iexclude", &["--ignore-case"])] {
        let tail = Vec::from_iter(line.take(option).iter().map(|pattern| convert(pattern)));
        commands.extend((!tail.is_empty()).then(|| Suggestion { tail, ..line.bare(words).with(more) }));
    }
    let message = match (commands.is_empty(), erases) {
        (true, _) => "of a snapshot's labels, only the tags can be changed, with `holdfast tag`",
        (false, true) => "`purge` erases paths from every snapshot, for good; this shows what it would erase",
        (false, false) => "no command makes a copy of a snapshot without some paths; this lists the paths",
    };
    Meaning::Other(message, commands)
}

//! Restores of every kind of file, into every kind of target.

mod crafted;
mod deleting;
mod edited;
mod fidelity;
mod generated;
mod last_seen;
mod names;
mod privileged;
mod targets;

/// Shell functions. `back DIR` restores `source` into DIR. `same A B` has rsync find nothing to mend in B, and
/// `identical A B` also has find see the same names and link counts.
const TOOLS: &str = r#"
back() { target=$1; shift; holdfast restore "latest:$PWD/source" --target "$target" "$@"; }
same() {
  from=$1 to=$2; shift 2
  differences=$(rsync -naHAXci --numeric-ids --modify-window=-1 "$@" "$from/" "$to/")
  [ -z "$differences" ] || { echo "$to differs: $differences"; exit 9; }
}
listing() { find "$1" -printf '%P %y %m %U %G %T@ %n %l\0' | LC_ALL=C sort -z; }
identical() { same "$1" "$2"; listing "$1" >expected; listing "$2" | diff -a expected -; }
"#;

fn with_tools(script: &str) -> String {
    format!("{TOOLS}{script}")
}

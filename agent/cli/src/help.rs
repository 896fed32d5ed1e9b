//! The list of commands in `holdfast --help`, by task.

use std::fmt::Write;

use clap::Command;

/// The most columns that a line of help takes.
pub const MAX_WIDTH: usize = 120;

/// Each heading, and the commands under it. The everyday ones come first.
const GROUPS: [(&str, &str); 8] = [
    ("Every day", "backup snapshots restore ls find diff du status"),
    ("Set up", "init import schedule default doctor cost"),
    ("Get files out", "cat export mount console share download ticket thaw"),
    ("Choose what stays", "policy tag hold forget undelete maintain purge"),
    ("Check, copy and mend", "verify drill copy repair recover"),
    ("Watch", "alerts report log"),
    ("Hosts, people and servers", "host enroll group job key login token serve"),
    ("About the program", "completions man openapi help"),
];

/// The parser knows only one list of commands, so it is given these lists as text. Manual pages and completions are
/// made from the definition without them.
pub fn grouped(definition: Command) -> Command {
    let mut built = definition.clone();
    built.build();
    let style = built.get_styles().get_header();
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n\n".to_owned();
    for (heading, names) in GROUPS {
        let commands = names.split(' ').filter_map(|name| built.find_subcommand(name));
        let in_order = commands.enumerate().map(|(place, command)| command.clone().display_order(place));
        let list = Command::new("holdfast").subcommands(in_order).disable_help_subcommand(true);
        let list = list.max_term_width(MAX_WIDTH).help_template("{subcommands}").render_help();
        let _ = writeln!(template, "{style}{heading}:{style:#}\n{}", list.ansi());
    }
    let _ = write!(template, "{style}Options for every command:{style:#}\n{{options}}{{after-help}}");
    definition.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::Cli;

    #[test]
    fn every_command_is_in_exactly_one_group() {
        let mut definition = Cli::command();
        definition.build();
        let shown = definition.get_subcommands().filter(|command| !command.is_hide_set());
        let mut commands = Vec::from_iter(shown.map(Command::get_name));
        let mut grouped = Vec::from_iter(GROUPS.iter().flat_map(|(_, names)| names.split(' ')));
        commands.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(commands, grouped);
    }
}

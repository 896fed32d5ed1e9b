//! Someone who follows the guide, and types each command of its `console` blocks.
//!
//! A command starts with `$ `, or with a machine's name and `$ `. It must exit 0, unless it ends with `# exits N`.
//! Ids, times and sizes differ from run to run, so only the plain words under it must be in what it prints.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::path::PathBuf;

use holdfast_test_support::{Command, Machine, Running, Unchecked, write};

use super::{HOW_TO_UPDATE, in_repository, is_updating};

/// The machine of a prompt that names none.
pub const DESK: &str = "desk";
pub const LAPTOP: &str = "laptop-7";
/// The guide's folders, which are moved below each machine's scratch folder.
const FOLDERS: [&str; 3] = ["/home/me", "/mnt/", "/srv/"];
const SERVER_NAME: &str = "backup.example.com";
const SERVER_ADDRESS: &str = "0.0.0.0:8443";

/// A command, with the text of the page before it and the output under it.
struct Step {
    before: String,
    line: String,
    shown: String,
}

pub struct Reader {
    machines: BTreeMap<&'static str, Machine>,
    /// What stands for a word in capitals, such as `SNAPSHOT`.
    words: BTreeMap<&'static str, String>,
    page: PathBuf,
    steps: VecDeque<Step>,
    /// The page so far, with what its commands really printed, and the text after its last command.
    rewritten: String,
    ending: String,
    server: Option<Running>,
    port: String,
}

/// The machine's name and the command, if the line has a prompt.
fn prompt(line: &str) -> Option<(&str, &str)> {
    let (name, command) = line.split_once("$ ").filter(|(name, _)| !name.contains(' '))?;
    Some((if name.is_empty() { DESK } else { name }, command.trim_end()))
}

fn plain_words(text: &str) -> impl Iterator<Item = &str> {
    let is_plain = |word: &&str| word.len() > 3 && word.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_id = |word: &&str| word.bytes().all(|byte| byte.is_ascii_hexdigit());
    // A file's listing names whoever ran the test, and a count decides whether its noun ends in s.
    let words = text.lines().filter(|line| !line.starts_with("-rw")).flat_map(str::split_whitespace);
    let words = words.map(|word| word.trim_end_matches([',', '.', ':', ';', 's']));
    words.filter(is_plain).filter(move |word| !is_id(word))
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.stop_server();
    }
}

impl Reader {
    pub fn new(names: &[&'static str]) -> Self {
        let machines = names.iter().map(|name| (*name, Self::new_machine())).collect();
        let (words, page, steps, rewritten, ending) = Default::default();
        Self { machines, words, page, steps, rewritten, ending, server: None, port: "0".into() }
    }

    fn new_machine() -> Machine {
        let mut machine = Machine::new();
        // A stand-in, so that no real scheduler hears of this.
        machine.sh("mkdir -p bin home/me mnt srv && ln -s /bin/true bin/systemctl").exits(0);
        let path = format!("{}:{}", machine.path("bin").display(), std::env::var("PATH").unwrap());
        machine.set("PATH", path);
        machine
    }

    pub fn machine(&mut self, name: &str) -> &mut Machine {
        self.machines.get_mut(name).unwrap()
    }

    /// Where a path below `/home/me` really is.
    pub fn home(&self, name: &str, path: &str) -> PathBuf {
        self.machines[name].path("home/me").join(path)
    }

    pub fn hand_over(&self, file: &str, from: &str, to: &str) {
        fs::copy(self.home(from, file), self.home(to, file)).unwrap();
    }

    pub fn fill_in(&mut self, word: &'static str, value: impl Into<String>) {
        self.words.insert(word, value.into());
    }

    /// Saves the open page's jobs as the machine's jobs file.
    pub fn save_jobs(&self, name: &str) {
        let page = fs::read_to_string(&self.page).unwrap();
        let jobs: String = page.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
        write(self.home(name, ".config/holdfast/jobs.toml"), self.in_scratch(name, &jobs));
    }

    /// Saves the block of shell that follows the open page's first mention of `file`.
    pub fn save_script(&self, name: &str, file: &str) {
        let page = fs::read_to_string(&self.page).unwrap();
        let block = page.split_once(file).unwrap().1.split_once("```sh\n").unwrap().1;
        write(self.home(name, file), block.split("```").next().unwrap());
    }

    fn root(&self, name: &str) -> String {
        self.machines[name].path("").to_str().unwrap().trim_end_matches('/').to_owned()
    }

    /// Moves the guide's folders below the machine's own. The files in snapshots are the laptop's, if there is one.
    fn in_scratch(&self, name: &str, text: &str) -> String {
        let root =
            self.root(if text.contains(":/home/me") && self.machines.contains_key(LAPTOP) { LAPTOP } else { name });
        FOLDERS.iter().fold(text.to_owned(), |text, folder| text.replace(folder, &format!("{root}{folder}")))
    }

    /// Puts the guide's folders and address in place of the real ones.
    fn as_shown(&self, printed: &str) -> String {
        let mut text = printed.to_owned();
        for (name, machine) in &self.machines {
            // A dry run also lists the scratch folder, and those above it.
            for folder in machine.path("bin").ancestors().skip(1) {
                text = text.replace(&format!("+ {}/\n", folder.display()), "");
            }
            text = text.replace(&self.root(name), "");
        }
        let text = text.replace(&format!("localhost:{}", self.port), &format!("{SERVER_NAME}:8443"));
        let text = text.replace(&format!("127.0.0.1:{}", self.port), SERVER_ADDRESS);
        text.lines().map(|line| format!("{}\n", line.trim_end())).collect()
    }

    fn shell(&self, name: &str, script: &str) -> Command {
        let script = self.in_scratch(name, script);
        let script = self.words.iter().fold(script, |script, (word, value)| script.replace(word, value));
        let mut command = self.machines[name].script(&format!("exec 2>&1; {script}"));
        let home = self.machines[name].path("home/me");
        command.env_remove("HOLDFAST_HOME").env("HOME", &home).current_dir(home);
        command
    }

    /// Runs something that the guide does not show. Both outputs arrive as `stdout`.
    pub fn sh(&self, name: &str, script: &str) -> Unchecked {
        self.shell(name, script).run()
    }

    fn stop_server(&mut self) {
        if let Some(server) = self.server.take() {
            server.kill();
        }
    }

    /// Starts the guide's server on loopback, in place of any that runs, and returns its greeting.
    fn serve(&mut self, name: &str, command: &str) -> String {
        assert!(command.contains(SERVER_ADDRESS), "the test can move only {SERVER_ADDRESS} to loopback");
        self.stop_server();
        let command = command.replace(SERVER_ADDRESS, &format!("127.0.0.1:{}", self.port));
        let (command, log) = (command.replace(SERVER_NAME, "localhost"), self.home(name, "serve.log"));
        write(&log, "");
        let server = self.shell(name, &format!("exec {command} >serve.log 2>&1")).start();
        let greeting = || fs::read_to_string(&log).unwrap();
        // The last line is about creating a vault, unless the server has one.
        let last = |text: &str| if text.contains("Vault: ") { "The owner's secret" } else { "create a vault" };
        let is_whole = |text: String| text.contains(last(&text)) && text.ends_with('\n');
        self.server = Some(server.until(|| is_whole(greeting())));
        let greeting = greeting();
        let url = greeting.split_whitespace().find(|word| word.starts_with("https://")).unwrap().trim_end_matches('.');
        self.port = url.split(['/', ':']).nth(4).unwrap().to_owned();
        self.fill_in("SERVER_URL", url);
        greeting
    }

    /// Runs the next command, and returns it with what it printed.
    fn step(&mut self) -> (String, String) {
        let Step { before, line, shown } = self.steps.pop_front().expect("the page has no such command");
        let (name, command) = prompt(&line).unwrap();
        let printed = if command.starts_with("holdfast serve") {
            self.serve(name, command)
        } else {
            let code = command.split_once("# exits ").map_or(0, |(_, code)| code.parse().unwrap());
            let ran = self.sh(name, command).exits(code);
            assert!(!ran.stdout.contains("panicked"), "{line}{ran:?}");
            ran.stdout
        };
        let printed = self.as_shown(&printed);
        let missing: Vec<_> = plain_words(&shown).filter(|word| !printed.contains(word)).collect();
        let is_current = missing.is_empty() && shown.is_empty() == printed.is_empty();
        assert!(is_current || is_updating(), "{line}no longer prints {missing:?}, but:\n{printed}\n{HOW_TO_UPDATE}");
        self.rewritten.extend([before, line.clone(), printed.clone()]);
        (line, printed)
    }

    /// Runs commands up to the next that has `text`, and leaves that one.
    pub fn run_up_to(&mut self, text: &str) {
        while !self.steps.front().unwrap_or_else(|| panic!("no command has {text:?}")).line.contains(text) {
            self.step();
        }
    }

    /// Runs commands through the next that has `text`, and returns what that one printed.
    pub fn run_through(&mut self, text: &str) -> String {
        self.run_up_to(text);
        self.step().1
    }

    /// Passes over commands through the next that has `text`, as a reader does who has chosen another way.
    pub fn skip_through(&mut self, text: &str) {
        loop {
            let Step { before, line, shown } = self.steps.pop_front().expect("the page has no such command");
            let is_last = line.contains(text);
            self.rewritten.extend([before, line, shown]);
            if is_last {
                return;
            }
        }
    }

    /// Follows a page to its end. `story` makes happen what its commands are about, and checks what they did.
    pub fn follow(&mut self, page: &str, story: impl FnOnce(&mut Self)) {
        self.page = in_repository(&format!("docs/guide/{page}.md"));
        let mut in_console = false;
        for line in fs::read_to_string(&self.page).unwrap().split_inclusive('\n') {
            if line.starts_with("```") {
                in_console = line == "```console\n";
                self.ending.push_str(line);
            } else if !in_console {
                self.ending.push_str(line);
            } else if prompt(line).is_some() {
                let before = std::mem::take(&mut self.ending);
                self.steps.push_back(Step { before, line: line.into(), shown: String::new() });
            } else {
                self.steps.back_mut().unwrap().shown.push_str(line);
            }
        }
        assert!(!self.steps.is_empty(), "{page} has no commands");
        story(self);
        while !self.steps.is_empty() {
            self.step();
        }
        let text = std::mem::take(&mut self.rewritten) + &std::mem::take(&mut self.ending);
        if is_updating() {
            fs::write(&self.page, text).unwrap();
        }
    }
}

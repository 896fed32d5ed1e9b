//! `report`, read back with Python's parsers for CSV and HTML.

use std::fs;

use holdfast_test_support::{Machine, write};
use serde_json::{Value, json};

const HOST: &str = "=cmd|'/c calc'!A1";
const JOB: &str = "<script>\"a\",&amp;</script>";

const READ_CSV: &str = "import csv, json, sys
print(json.dumps(list(csv.DictReader(open(sys.argv[1], encoding='utf-8-sig', newline=''), strict=True, restval=1))))";
const READ_HTML: &str = "import html.parser, json, sys
tags, text = set(), []
class Parser(html.parser.HTMLParser):
    def handle_starttag(self, tag, attributes): tags.update([tag], dict(attributes))
    def handle_data(self, data): text.append(data)
Parser().feed(open(sys.argv[1], encoding='utf-8').read())
print(json.dumps({'tags': ' '.join(sorted(tags)), 'text': text}))";

fn read(machine: &Machine, script: &str, file: &str) -> Value {
    machine.tool("python3").args(["-c", script, file]).run().exits(0).json()
}

#[test]
fn a_report_has_runs_drills_and_readers_and_keeps_names_as_text() {
    let mut machine = Machine::new();
    let init = machine.command(["init", "--vault", "vault", "--json", "--host", HOST]).run().exits(0).json();
    machine.set("HOLDFAST_PASSWORD", init["recovery_key"].as_str().unwrap());
    write(machine.path("source/file"), "text");
    assert_eq!(machine.run("report --json").exits(0).json()["hosts"][0]["jobs"], json!([]));
    machine.command(["backup", "source", "--name", JOB]).run().exits(0);
    machine.command(["backup", "absent", "--name", JOB]).run().exits(1);
    let snapshot = machine.backup()["snapshot"].clone();
    for line in [
        "restore latest --target out --dry-run",
        "ls latest",
        "restore latest --target out",
        "cat latest:@/file",
        "export latest -o a.tar",
        "drill",
    ] {
        machine.run_on_source(line).exits(0);
    }
    let ticket = machine.run("share latest --name=-1+1").exits(0).stdout;
    machine.command(["download", ticket.trim(), "--target", "shared"]).run().exits(0);

    machine.set("HOLDFAST_PASSWORD", "");
    machine.run("report --to today --output audit").exits(0).says("audit/report.html");
    let report: Value = serde_json::from_slice(&fs::read(machine.path("audit/report.json")).unwrap()).unwrap();
    let [job, other] = [0, 1].map(|position| &report["hosts"][0]["jobs"][position]);
    let outcomes = Vec::from_iter(job["runs"].as_array().unwrap().iter().map(|run| &run["outcome"]));
    assert_eq!(
        json!([job["job"], outcomes, job["last_drill"]["outcome"]]),
        json!([JOB, ["complete", "failed"], "passed"])
    );
    assert_eq!(json!([job["snapshots_kept"], job["lock_cover"]]), json!([1, "no_object_lock"]));
    assert!(job["known_from"].as_str() > report["from"].as_str());
    assert_eq!(json!([other["state"], other["runs"], other["last_drill"]["files"]]), json!(["no_job", null, 1]));
    let access = report["access"].as_array().unwrap();
    let actions = Vec::from_iter(access.iter().filter(|read| read["snapshot"] == snapshot).map(|read| &read["action"]));
    assert_eq!(actions, ["restore", "cat", "export", "drill", "share", "ticket_used"]);

    let jobs = read(&machine, READ_CSV, "audit/jobs.csv");
    assert_eq!(
        json!([jobs[0]["host"], jobs[0]["job"]]),
        json!([format!("'{HOST}"), format!("'{}", JOB.replace(';', ";'"))])
    );
    assert_eq!(
        json!([jobs[0]["failed_runs"], jobs[0]["drill_checked"], jobs[0]["last_failed_drill"]]),
        json!(["1", "false", ""])
    );
    assert_eq!(read(&machine, READ_CSV, "audit/runs.csv")[1]["outcome"], "failed");
    assert_eq!(read(&machine, READ_CSV, "audit/access.csv")[6]["ticket_name"], "'-1+1");
    let page = read(&machine, READ_HTML, "audit/report.html");
    let inert = "body br charset content h1 h2 head html http-equiv lang li meta p section strong style table tbody td th thead title tr ul";
    assert_eq!(page["tags"], inert);
    let text = page["text"].as_array().unwrap();
    assert!([HOST, JOB, "1 failed"].iter().all(|words| text.contains(&json!(words))), "{text:?}");

    machine.run("report --output audit").exits(1).says("--overwrite");
    machine.run("report --output audit --overwrite --period 2020-Q1").exits(0).says("0 hosts");
    assert!(fs::read_to_string(machine.path("audit/limits.csv")).unwrap().contains("created during or after"));
    machine.run("report --json --period 2999").exits(1).says("has not begun");
    machine.run("report --json --from 2026-03-02 --to 2026-03-01").exits(2);
    machine.run("report").exits(2).says("--output");

    machine.sh("rm vault/catalog.sqlite*").exits(0);
    machine.run("report --json").exits(1).says("holdfast recover");
    machine.set("HOLDFAST_PASSWORD", init["recovery_key"].as_str().unwrap());
    machine.run("drill").exits(0).says("the results are not recorded");
    machine.run("recover").exits(0);
    let report = machine.run("report --json").exits(0).json();
    let actions = Vec::from_iter(report["access"].as_array().unwrap().iter().map(|read| &read["action"]));
    assert_eq!(actions, ["share", "ticket_used"]);
    assert_eq!(report["hosts"][0]["jobs"][0]["state"], "no_job");
}

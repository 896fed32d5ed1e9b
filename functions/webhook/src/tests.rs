use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use super::*;

const DISCORD: &str = "/api/webhooks/1234567890123456789/token";
const TEAMS: &str = "/powerautomate/automations/direct/workflows/0f/triggers/manual/paths/invoke?api-version=1&sig=x";
const NAME: &str = "@everyone <@1> <at>all</at> [a](https://b) ``` **c** {{DATE(2026-01-01T00:00:00Z)}}";

/// Posts `text` to a receiver on loopback at `path`, and returns the body that arrives.
fn received(path: &str, text: &str) -> Value {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let webhook = Webhook::new(&format!("http://{}{path}", listener.local_addr().unwrap())).unwrap();
    let webhook =
        Webhook(Receiver { agent: ureq::Agent::config_builder().proxy(None).build().new_agent(), ..webhook.0 });
    let receiver = std::thread::spawn(move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let head = (&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let length = head.filter_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()).max();
        let body = serde_json::from_reader((&mut stream).take(length.unwrap())).unwrap();
        stream.get_mut().write_all(b"HTTP/1.1 202 -\r\ncontent-length: 0\r\n\r\n").unwrap();
        body
    });
    webhook.post(text, json!({"alerts": []})).unwrap();
    receiver.join().unwrap()
}

/// A subject, and fifty alerts of hosts with the longest names.
fn longest_text(letter: &str) -> String {
    let alert = format!("\n{} is overdue. Check its schedule.", letter.repeat(255 / letter.len()));
    format!("Holdfast: 50 alerts{}", alert.repeat(50))
}

fn card_lines(body: &Value) -> Vec<&str> {
    let blocks = body["attachments"][0]["content"]["body"].as_array().unwrap();
    assert!(blocks.iter().all(|block| block["type"] == "RichTextBlock" && block["inlines"][0]["type"] == "TextRun"));
    blocks.iter().map(|block| block["inlines"][0]["text"].as_str().unwrap()).collect()
}

#[test]
fn slack_and_other_receivers_get_only_the_text_and_the_fields() {
    for path in ["/services/T0/B0/x", &format!("{DISCORD}/slack"), "/api/webhooks/mine/x", "/"] {
        assert_eq!(received(path, "<!here> @all"), json!({"alerts": [], "text": "&lt;!here&gt; @\u{200b}all"}));
    }
}

#[test]
fn discord_gets_one_code_block_and_no_mentions() {
    for path in [DISCORD, "/api/v10/webhooks/1/token?wait=true"] {
        let body = received(path, &format!("subject\n{NAME}"));
        let content = body["content"].as_str().unwrap();
        assert_eq!(content.replace('\u{200b}', ""), format!("```\nsubject\n{NAME}\n```"));
        assert_eq!(content.matches("``").count(), 2);
        assert_eq!((&body["allowed_mentions"], &body["alerts"]), (&json!({"parse": []}), &json!([])));
    }
}

#[test]
fn teams_gets_a_card_of_plain_text() {
    for path in [TEAMS, "/workflows/0f/triggers/manual/paths/invoke?sig=x"] {
        let body = received(path, &format!("subject\n{NAME}"));
        assert_eq!((&body["type"], &body["alerts"]), (&json!("message"), &json!([])));
        assert_eq!(body["attachments"][0]["contentType"], "application/vnd.microsoft.card.adaptive");
        let lines = card_lines(&body).join("\n");
        assert!(!lines.contains("{{"));
        assert_eq!(lines.replace('\u{200b}', ""), format!("subject\n{NAME}"));
    }
}

#[test]
fn a_long_message_is_cut_to_each_services_limit_and_counts_what_it_leaves_out() {
    let assert_counts = |lines: &[&str]| {
        assert!(lines.len() > 2);
        assert_eq!(lines[lines.len() - 1], format!("And {} more: run holdfast alerts.", 52 - lines.len()));
    };
    for letter in ["x", "`", "{", "\"", "\u{1f4be}"] {
        let discord = received(DISCORD, &longest_text(letter));
        let content = discord["content"].as_str().unwrap();
        assert!(content.encode_utf16().count() <= 2000);
        assert_counts(&Vec::from_iter(content.lines().filter(|line| *line != "```")));
        let teams = received(TEAMS, &longest_text(letter));
        assert!(teams["attachments"].to_string().len() * 2 < 28_000);
        assert_counts(&card_lines(&teams));
    }
    let one_line = received(DISCORD, &"a run failed; ".repeat(2000));
    assert!((500..=2000).contains(&one_line["content"].as_str().unwrap().len()));
}

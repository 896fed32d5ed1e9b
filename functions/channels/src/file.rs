//! The alerts file. Any of its values may be a secret, so no error repeats one.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use holdfast_plumbing::text::{self, MAX_SECRET_BYTES};
use holdfast_webhook::{Heartbeat, Webhook};
use toml::{Table, Value};

use crate::Channels;
use crate::mail::{Mail, MailSettings};

const KEYS: [&str; 7] = ["mail-to", "mail-server", "mail-from", "mail-user", "mail-password", "webhook", "heartbeat"];

impl Channels {
    pub fn read(path: &Path) -> Result<Self, String> {
        let text = File::open(path).and_then(|file| text::read(file, MAX_SECRET_BYTES));
        let channels = text.map_err(|error| error.to_string()).and_then(|text| parse(&text));
        channels.map_err(|cause| format!("cannot use {}: {cause}", path.display()))
    }
}

fn parse(text: &str) -> Result<Channels, String> {
    let mut values = values(text)?;
    let mut take = |key: &str| values.remove(key);
    let mail = MailSettings {
        to: take("mail-to"),
        server: take("mail-server"),
        from: take("mail-from"),
        user: take("mail-user"),
        password: take("mail-password"),
    };
    let channels = Channels {
        mail: if mail == MailSettings::default() { Vec::new() } else { Mail::for_each_address(mail)? },
        unreadable: None,
        webhook: take("webhook").map(|url| Webhook::new(&url)).transpose()?,
        heartbeat: take("heartbeat").map(|url| Heartbeat::new(&url)).transpose()?,
    };
    if channels.list().is_empty() && channels.heartbeat.is_none() {
        return Err("it sends alerts nowhere; give mail-to, webhook or heartbeat".to_owned());
    }
    Ok(channels)
}

/// Each key in its usual spelling, with its text. A list of addresses becomes one text with commas.
fn values(text: &str) -> Result<BTreeMap<String, String>, String> {
    let table: Table = toml::from_str(text).map_err(|error| {
        let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
        format!("line {line} must be KEY = 'VALUE', with straight quotes and a key that no other line has")
    })?;
    let mut values = BTreeMap::new();
    for (spelling, value) in table {
        let key = spelling.to_lowercase().replace('_', "-");
        if !KEYS.contains(&key.as_str()) {
            return Err(format!("{spelling:?} is no key; the keys are {}, with no [section]", KEYS.join(", ")));
        }
        let value = match &value {
            Value::Array(items) if key == "mail-to" => {
                items.iter().map(Value::as_str).collect::<Option<Vec<_>>>().map(|items| items.join(","))
            }
            other => other.as_str().map(str::to_owned),
        };
        let value = value.ok_or_else(|| format!("the value of {key} must be in quotes"))?;
        if values.insert(key.clone(), value).is_some() {
            return Err(format!("{key} is given twice"));
        }
    }
    Ok(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_may_be_spelt_in_other_ways() {
        let channels = parse("\r\nMail_To = ['a@example.com', 'B <b@example.com>']\r\nWEBHOOK = 'https://a.example/b'");
        assert_eq!(
            Vec::from_iter(channels.unwrap().list().iter().map(|it| it.name())),
            ["mail to a@example.com", "mail to b@example.com", "webhook"]
        );
    }

    #[test]
    fn a_mistake_is_named_and_no_value_is_repeated() {
        let mistakes = [
            ("", "nowhere"),
            ("\nwebhook = https://s3cret.example", "line 2"),
            ("webhook = 'http://s3cret.example'", "a webhook must"),
            ("heartbeat = 's3cret'", "a heartbeat must"),
            ("[mail]\npassword = 's3cret'", "\"mail\" is no key"),
            ("mail-password = 's3cret'", "mail-to"),
            ("mail-to = 's3cret'", "mail-to"),
            ("mail-to = 'a@example.com'\nmail-password = 's3cret'", "mail-user"),
            ("mail-to = 'a@example.com'\nmail-server = 'smtp://me:s3cret@example.com'", "mail-server"),
            ("mail-to = 'a@example.com'\nmail-server = 'me:s3cret@example.com'", "mail-server"),
            ("mail-to = 'a@example.com'\nmail_to = 'b@example.com'", "twice"),
            ("mail-password = ['s3cret']", "in quotes"),
        ];
        for (text, words) in mistakes {
            let error = parse(text).err().unwrap();
            assert!(error.contains(words) && !error.contains("s3cret"), "{error}");
        }
    }
}

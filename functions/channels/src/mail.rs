//! Alerts as mail, sent through an SMTP server.

use std::time::Duration;

use holdfast_control::{Channel, Notice};
use holdfast_plumbing::location::is_loopback;
use holdfast_plumbing::text;
use lettre::message::header::ContentType;
use lettre::message::{Mailbox, Mailboxes};
use lettre::transport::smtp::authentication::Credentials;
use lettre::transport::smtp::extension::ClientId;
use lettre::transport::smtp::{SMTP_PORT, SUBMISSION_PORT, SUBMISSIONS_PORT};
use lettre::{Message, SmtpTransport, Transport};
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(20);
/// Each alert notes every address that it has reached.
const MAX_ADDRESSES: usize = 10;

#[derive(Default, PartialEq, Eq)]
pub struct MailSettings {
    pub to: Option<String>,
    pub server: Option<String>,
    pub from: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
}

pub struct Mail {
    transport: SmtpTransport,
    from: Mailbox,
    to: Mailbox,
    name: String,
}

#[derive(Debug, PartialEq, Eq)]
enum Encryption {
    /// Only to this machine's own mail server, whose certificate seldom has the name `localhost`.
    None,
    /// A server that does not offer it gets neither the password nor the message.
    StartTls,
    Tls,
}

/// The host, the port and the encryption that `HOST` or `HOST:PORT` stands for.
fn server(text: &str) -> Option<(String, u16, Encryption)> {
    let url = Url::parse(&format!("smtp://{}", text::trim(text))).ok()?;
    let is_bare = url.username().is_empty() && url.password().is_none() && url.path().is_empty();
    let host = url.host_str().filter(|_| is_bare)?.trim_matches(['[', ']']).to_lowercase();
    let is_here = is_loopback(&host);
    let port = url.port().unwrap_or(if is_here { SMTP_PORT } else { SUBMISSION_PORT });
    let encryption = match port {
        SUBMISSIONS_PORT => Encryption::Tls,
        _ if is_here => Encryption::None,
        _ => Encryption::StartTls,
    };
    Some((host, port, encryption))
}

impl Mail {
    pub fn for_each_address(settings: MailSettings) -> Result<Vec<Self>, String> {
        let addresses = Vec::from_iter(settings.to.iter().flat_map(|to| text::trim(to).parse::<Mailboxes>()).flatten());
        if !(1..=MAX_ADDRESSES).contains(&addresses.len()) {
            return Err(format!("mail-to must be 1 to {MAX_ADDRESSES} addresses, with commas between them"));
        }
        let from: Mailbox = match settings.from {
            Some(from) => text::trim(&from).parse().map_err(|_| "mail-from must be one address")?,
            None => Mailbox::new(Some("Holdfast".to_owned()), addresses[0].email.clone()),
        };
        let (host, port, encryption) =
            server(settings.server.as_deref().unwrap_or("localhost")).ok_or("mail-server must be HOST or HOST:PORT")?;
        let builder = match encryption {
            Encryption::None => Ok(SmtpTransport::builder_dangerous(&host)),
            Encryption::StartTls => SmtpTransport::starttls_relay(&host),
            Encryption::Tls => SmtpTransport::relay(&host),
        };
        let builder = builder.map_err(|error| format!("cannot set up TLS for mail: {error}"))?;
        let this_machine = ClientId::Domain(gethostname::gethostname().to_string_lossy().into_owned());
        let builder = builder.port(port).timeout(Some(TIMEOUT)).hello_name(this_machine);
        let builder = match (settings.user, settings.password) {
            (Some(user), Some(password)) => builder.credentials(Credentials::new(user, password)),
            (None, None) => builder,
            _ => return Err("give both mail-user and mail-password, or neither".to_owned()),
        };
        let transport = builder.build();
        let mail = |to: &Mailbox| Self {
            transport: transport.clone(),
            from: from.clone(),
            to: to.clone(),
            name: if addresses.len() == 1 { "mail".to_owned() } else { format!("mail to {}", to.email) },
        };
        Ok(addresses.iter().map(mail).collect())
    }
}

impl Channel for Mail {
    fn name(&self) -> &str {
        &self.name
    }

    fn send(&self, notice: &Notice) -> Result<(), String> {
        let message = Message::builder().from(self.from.clone()).to(self.to.clone()).subject(notice.subject());
        // Some services refuse a message that has no id.
        let message = message.message_id(None).header(ContentType::TEXT_PLAIN).body(notice.text());
        let sent = self.transport.send(&message.map_err(|error| error.to_string())?);
        // What a server says of a refusal could repeat the password, so only its code is given.
        sent.map(drop).map_err(|error| match error.status().map(u16::from) {
            Some(code @ (530 | 534 | 535)) => format!("its server answered {code}; check mail-user and mail-password"),
            Some(code) => format!("its server answered {code}; check mail-to and mail-from, and the server's log"),
            None if error.is_response() => "its server does not speak SMTP on that port".to_owned(),
            None => format!("{error}; check mail-server"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mail_leaves_this_machine_only_encrypted() {
        let cases = [
            ("localhost", ("localhost", 25, Encryption::None)),
            ("[::1]:2525", ("::1", 2525, Encryption::None)),
            (" Mail.Example.com ", ("mail.example.com", 587, Encryption::StartTls)),
            ("localhost.example.com:25", ("localhost.example.com", 25, Encryption::StartTls)),
            ("mail.example.com:465", ("mail.example.com", 465, Encryption::Tls)),
        ];
        for (text, (host, port, encryption)) in cases {
            assert_eq!(server(text), Some((host.to_owned(), port, encryption)));
        }
    }
}

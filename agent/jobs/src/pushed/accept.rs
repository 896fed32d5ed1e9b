//! Deciding what to take of all that the vault offers.

use holdfast_protocol::api::{JobsHeld, JobsOffer, JobsProblem};
use holdfast_protocol::pushed::{Audience, JobSet, JobsVersion};
use holdfast_protocol::{Timestamp, VaultId};
use holdfast_session::home::Enrolment;
use holdfast_session::placement;

use super::contents;
use super::subscription::{Subscription, Taken};

/// Something that this machine has not taken, or will not run.
pub struct Refusal {
    pub problem: JobsProblem,
    pub message: String,
}

/// Whose jobs the machine is to have in one of its two places, and the oldest that will do.
struct Expected {
    audience: Option<Audience>,
    not_before: Option<Timestamp>,
}

impl Expected {
    fn of_group(enrolment: &Enrolment) -> Self {
        let terms = &enrolment.keys.terms;
        Self { audience: terms.group.clone().map(Audience::Group), not_before: terms.group_jobs }
    }

    fn of_host(enrolment: &Enrolment) -> Self {
        Self { audience: Some(Audience::Host(enrolment.original().clone())), not_before: enrolment.keys.terms.own_jobs }
    }

    /// The version of what is `held`, unless that is left over from another group or enrolment.
    fn version_of(&self, held: &Option<Taken>) -> Option<JobsVersion> {
        held.as_ref().filter(|held| Some(&held.audience) == self.audience.as_ref()).map(|held| held.version)
    }

    /// What is `held` stays as it is if the offer is refused.
    fn update(
        &self,
        vault: VaultId,
        enrolment: &Enrolment,
        held: &mut Option<Taken>,
        offered: Option<JobSet>,
    ) -> Result<(), JobsProblem> {
        // The jobs of an earlier group run until the new one's have come, unless a key holder has said that it has none.
        if self.version_of(held).is_none() && self.not_before.is_none() {
            *held = None;
        }
        let issued = self.version_of(held).map(|version| version.issued);
        let Some(jobs) = offered else {
            return if issued < self.not_before { Err(JobsProblem::Withheld) } else { Ok(()) };
        };
        let text = enrolment.keys.open_jobs(vault, &jobs).ok_or(JobsProblem::NotSigned)?;
        if Some(&jobs.audience) != self.audience.as_ref() {
            return Err(JobsProblem::ForAnother);
        }
        if Some(jobs.version.issued) < issued.max(self.not_before) {
            return Err(JobsProblem::Older);
        }
        contents::parse("", &text).map_err(|_| JobsProblem::Unreadable)?;
        *held = Some(Taken { audience: jobs.audience, version: jobs.version, text });
        Ok(())
    }
}

/// What to tell the vault.
pub fn held(subscription: &Subscription, enrolment: &Enrolment) -> JobsHeld {
    let terms = &enrolment.keys.terms;
    JobsHeld {
        group: terms.group.as_ref().map(|group| group.id),
        moved: terms.moved,
        group_jobs: Expected::of_group(enrolment).version_of(&subscription.group_jobs),
        own_jobs: Expected::of_host(enrolment).version_of(&subscription.own_jobs),
        allows_commands: subscription.options.allow_commands,
        problem: subscription.problem,
    }
}

/// Takes each part of the offer that passes its checks. The caller must save the enrolment and the subscription.
pub fn take(subscription: &mut Subscription, enrolment: &mut Enrolment, offer: JobsOffer) -> Vec<Refusal> {
    let Subscription { vault, group_jobs, own_jobs, .. } = subscription;
    // A backup may have taken the move meanwhile.
    let new_move = offer.placement.filter(|placement| Some(placement.issued) != enrolment.keys.terms.moved);
    let moved = new_move.map_or(Ok(()), |placement| placement::take(*vault, enrolment, placement));
    let outcomes = [
        ("this host's move", moved),
        (
            "its group's jobs file",
            Expected::of_group(enrolment).update(*vault, enrolment, group_jobs, offer.group_jobs),
        ),
        ("its own jobs file", Expected::of_host(enrolment).update(*vault, enrolment, own_jobs, offer.own_jobs)),
    ];
    let refusal = |(what, outcome): (&str, Result<(), JobsProblem>)| {
        let problem = outcome.err()?;
        Some(Refusal { problem, message: format!("this machine keeps what it has, since {what} {problem}") })
    };
    outcomes.into_iter().filter_map(refusal).collect()
}

#[cfg(test)]
mod tests {
    use holdfast_engine::keys::{Keyring, Secret};
    use holdfast_protocol::api::{Group, Host};
    use holdfast_protocol::{GroupId, HostId, Token};

    use super::super::subscription::Options;
    use super::*;

    const VAULT: VaultId = VaultId([1; 8]);

    /// The host `laptop`, which was invited to `laptops` when that group's jobs were issued at 20.
    struct Laptop {
        keyring: Keyring,
        enrolment: Enrolment,
        subscription: Subscription,
    }

    fn group(id: u8, name: &str) -> Group {
        Group { id: GroupId([id; 8]), name: name.to_owned() }
    }

    fn host(id: u8, name: &str) -> Host {
        Host { id: HostId([id; 8]), name: name.to_owned() }
    }

    fn laptops() -> Audience {
        Audience::Group(group(1, "laptops"))
    }

    fn version(issued: i64) -> JobsVersion {
        JobsVersion { number: 1, issued: Timestamp(issued) }
    }

    fn file(job: &str) -> String {
        format!("[jobs.{job}]\nsources = ['/{job}']\n")
    }

    fn for_group(jobs: JobSet) -> JobsOffer {
        JobsOffer { group_jobs: Some(jobs), ..JobsOffer::default() }
    }

    fn for_host(jobs: JobSet) -> JobsOffer {
        JobsOffer { own_jobs: Some(jobs), ..JobsOffer::default() }
    }

    impl Laptop {
        fn new() -> Self {
            let keyring = Keyring::generate(Secret::random()).0;
            let mut keys = keyring.host_keys();
            keys.terms.group = Some(group(1, "laptops"));
            keys.terms.group_jobs = Some(Timestamp(20));
            let subscription = Subscription {
                vault: VAULT,
                location: "/vault".into(),
                options: Options::default(),
                has_ended: false,
                group_jobs: None,
                own_jobs: None,
                problem: None,
            };
            Self {
                keyring,
                enrolment: Enrolment { host: host(1, "laptop"), token: Token::random(), keys },
                subscription,
            }
        }

        fn with_jobs() -> Self {
            let mut laptop = Self::new();
            assert_eq!(laptop.offer(for_group(laptop.jobs(laptops(), 30, "home"))), []);
            laptop
        }

        fn jobs(&self, audience: Audience, issued: i64, job: &str) -> JobSet {
            self.keyring.seal_jobs(VAULT, audience, version(issued), &file(job))
        }

        fn move_of(&self, host: Host, to: Option<Group>, issued: i64, jobs: Option<i64>) -> JobsOffer {
            let placement = self.keyring.place(VAULT, host, to, Timestamp(issued), jobs.map(Timestamp));
            JobsOffer { placement: Some(placement), ..JobsOffer::default() }
        }

        fn offer(&mut self, offer: JobsOffer) -> Vec<JobsProblem> {
            take(&mut self.subscription, &mut self.enrolment, offer).into_iter().map(|it| it.problem).collect()
        }

        fn runs(&self) -> Vec<String> {
            self.subscription.jobs().unwrap().into_keys().collect()
        }
    }

    #[test]
    fn only_later_jobs_that_were_signed_for_this_vault_and_this_host_are_taken() {
        use JobsProblem::{ForAnother, NotSigned, Older, Unreadable};
        let mut laptop = Laptop::with_jobs();
        let stranger = Keyring::generate(Secret::random()).0;
        let sound = laptop.jobs(laptops(), 40, "other");
        let of_servers = laptop.jobs(Audience::Group(group(2, "servers")), 40, "db");
        let refused = [
            (for_group(stranger.sign_jobs(VAULT, sound.clone())), NotSigned),
            (for_group(laptop.keyring.sign_jobs(VaultId([2; 8]), sound.clone())), NotSigned),
            (for_group(JobSet { version: version(50), ..sound.clone() }), NotSigned),
            (for_group(JobSet { audience: laptops(), ..of_servers.clone() }), NotSigned),
            (for_group(of_servers), ForAnother),
            (for_group(laptop.jobs(Audience::Group(group(1, "servers")), 40, "db")), ForAnother),
            (for_host(laptop.jobs(Audience::Host(host(2, "mail")), 40, "db")), ForAnother),
            (for_host(laptop.jobs(Audience::Host(host(1, "mail")), 40, "db")), ForAnother),
            (for_host(sound), ForAnother),
            (for_group(laptop.jobs(laptops(), 29, "old")), Older),
            (for_group(laptop.keyring.seal_jobs(VAULT, laptops(), version(40), "[jobs.new]\nlater = 1")), Unreadable),
        ];
        for (offer, problem) in refused {
            assert_eq!(laptop.offer(offer), [problem]);
            assert_eq!(laptop.runs(), ["home"]);
        }
        assert_eq!(laptop.offer(JobsOffer::default()), []);
        assert_eq!(laptop.runs(), ["home"]);

        assert_eq!(laptop.offer(for_group(laptop.keyring.seal_jobs(VAULT, laptops(), version(40), ""))), []);
        assert_eq!(laptop.offer(for_group(laptop.jobs(laptops(), 30, "home"))), [Older]);
        assert!(laptop.runs().is_empty());
    }

    #[test]
    fn a_new_machine_notices_jobs_that_are_missing_or_older_than_its_invitation() {
        let mut laptop = Laptop::new();
        assert_eq!(laptop.offer(JobsOffer::default()), [JobsProblem::Withheld]);
        assert_eq!(laptop.offer(for_group(laptop.jobs(laptops(), 10, "old"))), [JobsProblem::Older]);
        assert!(laptop.runs().is_empty());
    }

    #[test]
    fn a_host_leaves_its_jobs_only_by_a_signed_move_and_for_the_jobs_that_the_move_names() {
        let mut laptop = Laptop::with_jobs();
        let (this, servers) = (host(1, "laptop"), group(2, "servers"));
        let mut altered = laptop.move_of(this.clone(), Some(servers.clone()), 40, None);
        altered.placement.as_mut().unwrap().group = None;
        assert_eq!(laptop.offer(altered), [JobsProblem::NotSigned]);
        assert_eq!(laptop.offer(laptop.move_of(host(2, "mail"), None, 40, None)), [JobsProblem::ForAnother]);
        assert_eq!(
            laptop.offer(laptop.move_of(this.clone(), Some(servers.clone()), 40, Some(5))),
            [JobsProblem::Withheld]
        );
        assert_eq!(laptop.runs(), ["home"]);

        assert_eq!(laptop.offer(for_group(laptop.jobs(Audience::Group(servers), 5, "db"))), []);
        assert_eq!(laptop.offer(laptop.move_of(this.clone(), None, 39, None)), [JobsProblem::Older]);
        assert_eq!(laptop.runs(), ["db"]);
        assert_eq!(laptop.offer(laptop.move_of(this, None, 41, None)), []);
        assert!(laptop.runs().is_empty());
    }

    #[test]
    fn a_machine_that_the_vault_renames_takes_only_what_is_for_the_host_that_it_enrolled_as() {
        let mut laptop = Laptop::with_jobs();
        laptop.enrolment.keys.terms.original = Some(std::mem::replace(&mut laptop.enrolment.host, host(2, "mail")));
        assert_eq!(
            laptop.offer(for_host(laptop.jobs(Audience::Host(host(2, "mail")), 1, "db"))),
            [JobsProblem::ForAnother]
        );
        assert_eq!(laptop.offer(for_host(laptop.jobs(Audience::Host(host(1, "laptop")), 1, "etc"))), []);
        assert_eq!(laptop.runs(), ["etc", "home"]);
    }

    #[test]
    fn whatever_runs_a_program_or_reaches_another_machine_takes_consent() {
        let mut laptop = Laptop::new();
        let lines = [
            "sources = ['/a']\nbefore-hook = 'x'",
            "sources = ['/a']\nafter-hook = 'x'",
            "sources = ['/a']\non-failure-hook = 'x'",
            "sources = ['/a']\nvaults = ['/elsewhere']",
            "command = ['x']",
            r"sources = ['\\elsewhere\share']",
        ];
        for line in lines {
            let jobs = laptop.keyring.seal_jobs(VAULT, laptops(), version(20), &format!("[jobs.a]\n{line}"));
            assert_eq!(laptop.offer(for_group(jobs)), []);
            for allowed in [true, false] {
                laptop.subscription.options.allow_commands = allowed;
                assert_eq!(laptop.subscription.jobs().unwrap()["a"].refusal.is_none(), allowed, "{line}");
            }
            assert_eq!(laptop.subscription.jobs().unwrap()["a"].vaults, [laptop.subscription.location.clone()]);
        }
    }
}

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use holdfast_control::{Caller, Channel, Notice, Options};
use holdfast_memory::{Faults, Memory};
use holdfast_protocol::api::*;
use holdfast_protocol::policy::Policy;
use holdfast_protocol::records::{Contents, Stats};
use holdfast_protocol::*;

use crate::harness::*;

struct Inbox {
    name: &'static str,
    down: AtomicBool,
    got: Mutex<Vec<Notice>>,
}

impl Inbox {
    fn new(name: &'static str) -> Self {
        Self { name, down: false.into(), got: Mutex::default() }
    }

    fn take(&self) -> Vec<String> {
        names(std::mem::take(&mut *self.got.lock().unwrap()).into_iter().flat_map(|notice| notice.alerts))
    }
}

impl Channel for Inbox {
    fn name(&self) -> &str {
        self.name
    }

    fn send(&self, notice: &Notice) -> Result<(), String> {
        if self.down.load(Relaxed) {
            return Err("it is down".to_owned());
        }
        self.got.lock().unwrap().push(notice.clone());
        Ok(())
    }
}

fn names(alerts: impl IntoIterator<Item = Alert>) -> Vec<String> {
    let mut names =
        Vec::from_iter(alerts.into_iter().map(|alert| format!("{} {}", alert.host.name, alert.cause.kind())));
    names.sort();
    names
}

fn open(rig: &Rig) -> Vec<String> {
    names(rig.fleet().hosts.into_iter().flat_map(|host| host.alerts))
}

/// The harness's files are 1,000 bytes each, far below the usual least rewrite.
fn sensitive(memory: Memory) -> Rig {
    let rig = Rig::on(memory, tiny_steps());
    let rules = AlertRules { rewrite_bytes: 1, overdue: Seconds(0), ..AlertRules::default() };
    rig.admin(SetAlertRules { host: None, rules: Some(rules) });
    rig
}

/// 40 files from `first` on, of which the host says that `new` were new.
fn save(rig: &Rig, first: u32, new: u64) -> Saved {
    rig.backup_with_stats(
        first..first + 40,
        Stats { files: 40, bytes: 40_000, new_bytes: new * 1000, ..Stats::default() },
    )
}

fn keep_nothing(rig: &Rig) {
    let off = Seconds(0);
    let policy = Policy { all: Seconds(1), daily: off, weekly: off, monthly: off, ..Policy::default() };
    rig.admin(SetPolicy { host: None, policy: Some(policy) });
}

#[test]
fn an_overdue_host_is_told_of_once_and_again_only_after_it_has_recovered() {
    let (rig, inbox) = (Rig::new(), Inbox::new("inbox"));
    let check = || (rig.control.watch(&[&inbox]).failures, inbox.take()).1;
    rig.backup("a", None, 0..1);
    assert!(check().is_empty());
    rig.wait(2);
    assert!(check().is_empty());
    rig.wait(2);
    assert_eq!(open(&rig), ["a overdue", "b overdue"]);
    assert_eq!(check(), ["a overdue", "b overdue"]);
    rig.run_schedules(2);
    assert!(check().is_empty());

    let a = rig.backup("a", None, 0..1).at.host;
    assert_eq!((open(&rig), check()), (vec!["b overdue".to_owned()], vec![]));
    rig.admin(SetAlertRules {
        host: Some(a),
        rules: Some(AlertRules { overdue: Seconds::days(9), ..Default::default() }),
    });
    rig.wait(8);
    assert!(check().is_empty());
    rig.wait(2);
    assert_eq!(check(), ["a overdue"]);
    rig.admin(RevokeHost { host: a });
    assert_eq!(open(&rig), ["b overdue"]);
}

#[test]
fn a_channel_that_failed_gets_the_alert_later_and_the_others_do_not_get_it_twice() {
    let (rig, topic, webhook) = (Rig::new(), Inbox::new("topic"), Inbox::new("webhook"));
    let incomplete = || rig.backup_with_stats(0..1, Stats { missed: 2, ..Stats::default() });
    (0..2).for_each(|_| drop(incomplete()));
    assert!(open(&rig).is_empty());
    incomplete();
    webhook.down.store(true, Relaxed);
    for expected in [vec!["a incomplete"], vec![]] {
        assert_eq!(rig.control.watch(&[&webhook, &topic]).failures, ["cannot send alerts to the webhook: it is down"]);
        assert_eq!(topic.take(), expected);
        incomplete();
    }
    let alert = rig.fleet().hosts[0].alerts[0].clone();
    assert_eq!((alert.cause, alert.delivered), (Cause::Incomplete { backups: 5 }, None));

    // It has ended by now, and is sent all the same.
    rig.backup("a", None, 0..1);
    webhook.down.store(false, Relaxed);
    for expected in [vec!["a incomplete"], vec![]] {
        assert!(rig.control.watch(&[&webhook, &topic]).failures.is_empty());
        assert_eq!(webhook.take(), expected);
    }
    assert!(topic.take().is_empty() && open(&rig).is_empty());
}

#[test]
fn a_rewrite_holds_earlier_snapshots_through_faults_and_a_recovery_until_it_is_released() {
    let (rig, inbox) = (sensitive(Memory::new(3)), Inbox::new("inbox"));
    let (trashed, good) = (save(&rig, 0, 40), save(&rig, 1, 1));
    rig.forget(&trashed);
    keep_nothing(&rig);
    rig.memory.environment.set_faults(Faults { throttled: 0.05, lost_reply: 0.05, short: 0.2 });
    let bad = save(&rig, 100, 40);
    rig.memory.environment.set_faults(Faults::default());
    save(&rig, 100, 0);
    rig.control.watch(&[&inbox]);
    assert_eq!(inbox.take(), ["a rewrite"]);

    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);
    rig.run_schedules(15);
    assert_eq!(open(&rig), ["a rewrite"]);
    assert!(rig.restores(&good) && rig.restores(&trashed) && rig.listed(&bad).is_none());
    rig.assert_locked(&good);
    assert_eq!(rig.refusal(Caller::Owner, Forget { snapshots: vec![good.at] }), ErrorCode::Conflict);
    assert_eq!(rig.refusal(Caller::Owner, Hold { snapshots: vec![good.at], held: false }), ErrorCode::Conflict);

    rig.admin(ReleaseAlert { host: good.at.host });
    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);
    rig.run(MAINTAIN);
    rig.control.watch(&[&inbox]);
    assert!(open(&rig).is_empty() && inbox.take().is_empty());
    assert!(rig.listed(&good).unwrap().trashed.is_some() && rig.listed(&trashed).is_none());
}

#[test]
fn a_host_that_lies_about_its_counts_is_caught_by_its_frames() {
    let growth = Stats { files: 80, bytes: 80_000, new_bytes: 40_000, ..Stats::default() };
    for lie in [Stats::default(), growth, Stats { bytes: u64::MAX, ..growth }] {
        let rig = sensitive(Memory::new(1));
        save(&rig, 0, 40);
        rig.backup_with_stats(100..140, lie);
        assert_eq!(open(&rig), ["a rewrite"], "{lie:?}");
    }
}

#[test]
fn a_backup_that_was_interrupted_is_a_rewrite_only_if_the_old_files_are_gone() {
    for (files, expected) in [(0..240, false), (200..240, true)] {
        let rig = Rig::new();
        let rules = AlertRules { rewrite_bytes: 1, incompressible_percent: 0, ..AlertRules::default() };
        rig.admin(SetAlertRules { host: None, rules: Some(rules) });
        save(&rig, 0, 40);
        let mut cut_off = rig.begin("a", None);
        cut_off.add(files.clone());
        cut_off.checkpoint(None).unwrap();
        let count = files.len() as u64;
        rig.backup_with_stats(files, Stats { files: count, bytes: count * 1000, ..Stats::default() });
        assert_eq!(open(&rig) == ["a rewrite"], expected);
    }
}

#[test]
fn a_small_change_to_a_large_source_is_cleared_by_few_rows_and_a_large_one_is_not() {
    let reads_and_alerts = |rewrite_percent, replaced: u32| {
        let rig = Rig::on(Memory::new(1), Options::default());
        let rules = AlertRules { rewrite_bytes: 1, rewrite_percent, incompressible_percent: 0, ..Default::default() };
        rig.admin(SetAlertRules { host: None, rules: Some(rules) });
        for first in [0, replaced] {
            rig.memory.environment.advance(Seconds(1));
            let mut backup = rig.begin("a", None);
            for start in (first..first + 2000).step_by(200) {
                backup.add(start..start + 200);
                backup.checkpoint(None).unwrap();
            }
            let stats = Stats { files: 2000, bytes: 2_000_000, ..Stats::default() };
            let contents = Contents { stats, ..backup.contents() };
            rig.memory.environment.take_calls();
            backup.commit_with(contents).unwrap();
        }
        (rig.memory.environment.take_calls()["catalog.get_many"], open(&rig))
    };
    let (unwatched, _) = reads_and_alerts(0, 20);
    let (watched, alerts) = reads_and_alerts(25, 20);
    // The new packs and the sample are a batch each. The source's 500 packs would be five more.
    assert!(watched <= unwatched + 2 && alerts.is_empty(), "{watched} batches against {unwatched}, and {alerts:?}");
    assert_eq!(reads_and_alerts(25, 520).1, ["a rewrite"]);
}

#[test]
fn a_rewrite_in_small_steps_adds_up_within_a_day_and_is_raised_once() {
    for (days, expected) in [(0, vec!["a rewrite"]), (1, vec![])] {
        let rig = sensitive(Memory::new(1));
        let host = save(&rig, 0, 40).at.host;
        for step in 1..=3 {
            assert!(open(&rig).is_empty());
            rig.wait(days);
            save(&rig, 4 * step, 4);
        }
        assert_eq!(open(&rig), expected);
        rig.admin(ReleaseAlert { host });
        save(&rig, 13, 1);
        assert!(open(&rig).is_empty());
    }
}

#[test]
fn a_second_rewrite_extends_the_hold_and_going_back_to_the_old_files_is_none() {
    let rig = sensitive(Memory::new(1));
    let (first, second) = (save(&rig, 0, 40), save(&rig, 100, 40));
    assert!(!rig.listed(&second).unwrap().held);
    save(&rig, 200, 40);
    assert!(rig.listed(&first).unwrap().held && rig.listed(&second).unwrap().held);
    rig.admin(ReleaseAlert { host: first.at.host });
    save(&rig, 0, 0);
    assert!(open(&rig).is_empty());
}

#[test]
fn released_incidents_are_listed_with_the_snapshots_also_after_a_recovery() {
    let rig = sensitive(Memory::new(1));
    let host = save(&rig, 0, 40).at.host;
    let suspects = [100, 200, 300].map(|first| {
        let suspect = save(&rig, first, 40).at.id;
        rig.admin(ReleaseAlert { host });
        suspect
    });
    let incidents = || {
        let describe = |alert: Alert| match alert.cause {
            Cause::Rewrite(rewrite) => (rewrite.snapshot, alert.raised, alert.ended.unwrap()),
            other => panic!("{other:?}"),
        };
        Vec::from_iter(rig.admin(ListSnapshots::new(Some(host), None)).incidents.into_iter().map(describe))
    };
    let before = incidents();
    assert_eq!(Vec::from_iter(before.iter().map(|(suspect, ..)| *suspect)), suspects);
    rig.run(RECOVER);
    assert_eq!(incidents(), before, "over the catalog");
    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);
    assert_eq!(incidents(), before, "with no catalog");
}

#[test]
fn status_follows_snapshots_locks_and_runs_and_is_rebuilt() {
    let rig = Rig::new();
    let (first, second) = (save(&rig, 0, 40), save(&rig, 1, 1));
    let backups = || rig.fleet().hosts[0].backups;
    assert_eq!((backups().snapshots, backups().logical_bytes, backups().recent.new_bytes), (2, 80_000, 1000));
    rig.forget(&second);
    assert_eq!(backups().last_good.unwrap().id, first.at.id);

    rig.wait(5);
    assert!(rig.fleet().problems().iter().any(|problem| problem.kind == "lock"));
    rig.run_schedules(1);
    assert!(rig.fleet().problems().iter().all(|problem| problem.kind == "overdue"));
    assert_eq!(backups().locked_until, Some(rig.listed(&first).unwrap().locked_until));
    let packs = rig.stored(paths::PACKS);
    let stored = (packs.len() as u64, packs.iter().filter_map(|pack| pack.length).sum::<u64>(), 41);
    let space = || Some(rig.fleet().totals()).map(|totals| (totals.packs, totals.stored_bytes, totals.chunks));
    assert_eq!(space(), Some(stored));
    assert!(rig.fleet().vault.maintained.is_some() && rig.fleet().vault.verified.is_none());
    rig.run_schedules(2);
    assert_eq!(rig.admin(GetGrowth {}).len(), 3);

    rig.admin(RecordDrill { kind: DrillKind::Restore, snapshots: 1 });
    let before = rig.fleet();
    rig.memory.table.replace(Default::default());
    rig.run(RECOVER);
    assert_eq!((space(), rig.fleet().vault.drill), (Some(stored), before.vault.drill));
    assert_eq!(backups().last_good, before.hosts[0].backups.last_good);
}

#[test]
fn ten_thousand_hosts_take_a_few_hundred_reads_and_their_metrics_fit_one_reply() {
    let rig = Rig::on(Memory::new(1), Options::default());
    for number in 2..10_000 {
        let name = format!("laptop-{number:05}.example");
        rig.admin(AddHost { token: Digest::of(name.as_bytes()), name });
    }
    rig.admin(AddToken { name: "monitor".to_owned(), role: Role::Monitor, token: Digest::of(b"monitor") });
    rig.memory.environment.let_clock_be_wrong();
    rig.admin(TrustClock {});
    rig.memory.environment.take_calls();
    let (status, text) = rig.control.http("GET", &format!("/v1/vaults/{VAULT}/metrics"), Some("Bearer monitor"), b"");
    let calls = rig.memory.environment.take_calls();
    assert!(calls.keys().all(|call| !call.starts_with("objects.")) && calls.values().sum::<u64>() < 300, "{calls:?}");
    assert_eq!(status, 200);
    assert!(String::from_utf8(text).unwrap().contains(&format!("holdfast_hosts{{vault=\"{VAULT}\"}} 10000\n")));
}

#[test]
fn metrics_take_a_token_that_may_watch_and_names_stay_in_their_labels() {
    let rig = Rig::new();
    rig.admin(AddHost { name: r#"x"} 1 \n"#.to_owned(), token: Digest::of(b"x") });
    rig.admin(AddToken { name: "monitor".to_owned(), role: Role::Monitor, token: Digest::of(b"monitor") });
    let get = |token| rig.control.http("GET", &format!("/v1/vaults/{VAULT}/metrics"), token, b"");
    assert_eq!([None, Some("Bearer wrong"), Some("Bearer a")].map(|token| get(token).0), [401, 401, 403]);
    let text = String::from_utf8(get(Some("Bearer monitor")).1).unwrap();
    assert!(text.contains(r#",host="x\"} 1 \\n"} 0"#), "{text}");
}

use holdfast_control::{Caller, Options};
use holdfast_memory::{Faults, Memory};
use holdfast_protocol::api::*;
use holdfast_protocol::records::Stats;
use holdfast_protocol::*;

use crate::harness::*;

const HOUR: Seconds = Seconds::hours(1);
const DAY: Seconds = Seconds::days(1);

/// Host `a`, as its agent reports.
struct Agent {
    rig: Rig,
    /// How far its clock is ahead, in milliseconds.
    clock_error: i64,
    schedules: Vec<ScheduledJob>,
    runs: u128,
}

impl Agent {
    fn new() -> Self {
        Self::on(Memory::new(1))
    }

    fn on(memory: Memory) -> Self {
        Self { rig: Rig::on(memory, Options::default()), clock_error: 0, schedules: Vec::new(), runs: 0 }
    }

    fn now(&self) -> Timestamp {
        Timestamp(self.rig.now().0 + self.clock_error)
    }

    fn wait(&self, hours: u64) {
        self.rig.memory.environment.advance(Seconds::hours(hours));
    }

    fn call(&self, events: &[(&str, JobEvent)]) -> ReportJobs {
        let reports = events.iter().map(|&(job, event)| JobReport { job: job.to_owned(), event }).collect();
        ReportJobs { now: self.now(), reports, schedules: self.schedules.clone() }
    }

    fn send(&self, events: &[(&str, JobEvent)]) -> Vec<String> {
        self.rig.call(Caller::Bearer("a"), self.call(events)).unwrap().unwatched
    }

    fn schedule(&mut self, job: &str, every: Seconds, sleeps: bool) {
        let schedule = JobSchedule { every, due: self.now(), sleeps, revision: 1 };
        self.schedules.push(ScheduledJob { job: job.to_owned(), schedule });
        self.send(&[]);
    }

    /// A run that has begun, and has not been reported.
    fn begin(&mut self, job: &str) -> JobRun {
        let started = self.now();
        for scheduled in self.schedules.iter_mut().filter(|scheduled| scheduled.job == job) {
            scheduled.schedule.due = started + scheduled.schedule.every;
        }
        self.runs += 1;
        JobRun {
            id: RunId(self.runs.to_be_bytes()),
            started,
            ended: None,
            outcome: JobOutcome::Running,
            snapshot: None,
        }
    }

    fn failed(&self, run: JobRun, cause: FailureCause) -> JobRun {
        JobRun { ended: Some(self.now()), outcome: JobOutcome::Failed(cause), ..run }
    }

    fn saved(&self, run: JobRun, missed: u64) -> JobRun {
        let saved = self.rig.backup_with_stats(0..1, Stats { files: 1, missed, ..Stats::default() });
        JobRun { ended: Some(self.now()), outcome: JobOutcome::Complete, snapshot: Some(saved.at.id), ..run }
    }

    fn save(&mut self, job: &str, missed: u64) {
        let run = self.begin(job);
        self.send(&[(job, JobEvent::Run(run))]);
        self.send(&[(job, JobEvent::Run(self.saved(run, missed)))]);
    }

    fn fail(&mut self, job: &str, cause: FailureCause) {
        let run = self.begin(job);
        self.send(&[(job, JobEvent::Run(self.failed(run, cause)))]);
    }

    fn status(&self) -> HostStatus {
        self.rig.fleet().hosts.remove(0)
    }

    fn states(&self) -> Vec<String> {
        self.status().jobs.iter().map(|status| format!("{} {}", status.job.name, status.state.name())).collect()
    }

    fn alerts(&self) -> Vec<String> {
        let name = |alert: &Alert| format!("{} {}", alert.job.as_deref().unwrap_or("host"), alert.cause.kind());
        self.status().alerts.iter().map(name).collect()
    }

    fn history(&self) -> (Vec<PastRun>, u64) {
        let host = self.status().host.id;
        let page = self.rig.admin(ListJobRuns { host, from: Timestamp(i64::MIN), until: Timestamp(i64::MAX) });
        assert_eq!(page.next, None);
        (page.runs, page.dropped)
    }
}

#[test]
fn a_failing_job_is_not_hidden_by_one_that_works_and_has_one_alert_until_it_is_mended() {
    let mut agent = Agent::new();
    agent.schedule("db", DAY, false);
    agent.schedule("etc", DAY, false);
    assert_eq!((agent.states(), agent.alerts()), (vec!["db never_run".into(), "etc never_run".into()], vec![]));
    let mut raised = Vec::new();
    for _ in 0..3 {
        agent.fail("db", FailureCause::BeforeHook);
        agent.save("etc", 0);
        raised.push(agent.status().alerts[0].raised);
        agent.wait(24);
    }
    assert_eq!(raised, [raised[0]; 3]);
    assert_eq!(agent.states(), ["db failing", "etc ok"]);
    assert_eq!(agent.status().health(), fleet::Health::Failing);
    assert_eq!(agent.alerts(), ["db failing"]);
    let message = "a has a job \"db\" that failed 3 times in a row: its before hook failed";
    assert_eq!(agent.status().alerts[0].message(), message);
    let metrics = agent.rig.fleet().brief_prometheus();
    assert!(metrics.contains("host=\"a\",backup_job=\"db\",state=\"failing\"} 1\n") && !metrics.contains("\"etc\""));

    agent.save("db", 0);
    assert_eq!((agent.status().health(), agent.alerts()), (fleet::Health::Ok, vec![]));
}

#[test]
fn a_job_is_overdue_by_its_own_schedule_whatever_the_hosts_clock_says() {
    let year = Seconds::days(365).millis();
    // Each case has the interval, whether the machine sleeps, the clock's error, and the last hour that is in time.
    for (every, sleeps, clock_error, hours) in [
        (HOUR, false, 0, 2),
        (HOUR, false, year, 2),
        (DAY, false, -year, 35),
        (HOUR, true, 0, 72),
        (Seconds::days(7), false, 0, 8 * 24 - 1),
    ] {
        let mut agent = Agent { clock_error, ..Agent::new() };
        agent.schedule("home", every, sleeps);
        agent.save("home", 0);
        agent.wait(hours);
        assert_eq!((agent.states(), agent.alerts()), (vec!["home ok".into()], vec![]), "{every}");
        agent.wait(2);
        // The host's schedule has moved on, but nothing was saved.
        agent.begin("home");
        agent.send(&[]);
        assert_eq!(agent.states(), ["home overdue"], "{every}");
        assert!(agent.alerts().contains(&"home overdue".to_owned()));
    }
}

#[test]
fn a_job_that_never_runs_or_never_ends_raises_an_alert() {
    let mut agent = Agent::new();
    agent.schedule("home", HOUR, false);
    agent.wait(3);
    assert_eq!(agent.status().alerts[0].text(), "has a job \"home\" that has never run");
    let run = agent.begin("home");
    agent.send(&[("home", JobEvent::Run(run))]);
    agent.wait(23);
    assert_eq!((agent.states(), agent.alerts()), (vec!["home running".into()], vec![]));
    agent.wait(2);
    assert_eq!(agent.status().alerts[0].cause, Cause::Failing { cause: FailureCause::Unfinished, runs: 1 });
    agent.send(&[("home", JobEvent::Run(agent.saved(run, 0)))]);
    assert!(agent.alerts().is_empty());

    // A machine that keeps nothing between its runs cannot tell that they were killed.
    for expected in [0, 0, 1] {
        let run = agent.begin("home");
        agent.send(&[("home", JobEvent::Run(run))]);
        assert_eq!(agent.alerts().len(), expected);
    }
}

#[test]
fn a_laptop_that_was_offline_or_shut_down_raises_no_alert_if_its_retry_works() {
    let mut agent = Agent::new();
    agent.schedule("home", DAY, true);
    let runs = [(); 3].map(|()| agent.begin("home"));
    let offline = |run| ("home", JobEvent::Run(agent.failed(run, FailureCause::Unreachable)));
    agent.send(&[offline(runs[0]), offline(runs[1]), ("home", JobEvent::Run(runs[2]))]);
    assert_eq!((agent.states(), agent.alerts()), (vec!["home failing".into()], vec![]));
    agent.send(&[("home", JobEvent::Run(agent.saved(runs[2], 0)))]);
    for expected in [0, 1] {
        agent.fail("home", FailureCause::Interrupted);
        assert_eq!(agent.alerts().len(), expected);
    }
}

#[test]
fn an_after_hook_that_keeps_failing_keeps_its_alert_through_each_snapshot() {
    let mut agent = Agent::new();
    for runs in 1..=2 {
        let run = agent.begin("db");
        let saved = agent.saved(run, 0);
        agent.send(&[("db", JobEvent::Saved(saved))]);
        assert_eq!(agent.alerts().len(), runs as usize - 1);
        agent.send(&[("db", JobEvent::Run(agent.failed(saved, FailureCause::AfterHook)))]);
        assert_eq!(agent.status().alerts[0].cause, Cause::Failing { cause: FailureCause::AfterHook, runs });
        assert_eq!(agent.status().jobs[0].job.snapshot, saved.snapshot);
    }
}

#[test]
fn a_job_that_is_removed_or_was_a_one_off_stops_counting() {
    let mut agent = Agent::new();
    agent.schedule("home", DAY, false);
    (0..3).for_each(|_| agent.save("home", 5));
    assert_eq!(agent.alerts(), ["home incomplete"]);
    agent.schedules.clear();
    agent.send(&[("home", JobEvent::Removed)]);
    assert!(agent.states().is_empty() && agent.alerts().is_empty() && agent.history().0.len() == 3);

    agent.fail("once", FailureCause::Source);
    agent.fail("old", FailureCause::Source);
    agent.rig.admin(UnwatchJob { host: agent.status().host.id, job: "old".to_owned() });
    assert_eq!(agent.alerts(), ["once failing"]);
    agent.rig.wait(9);
    assert_eq!((agent.states(), agent.alerts()), (vec!["once dormant".into()], vec!["host overdue".into()]));
    agent.rig.wait(27);
    assert!(agent.states().is_empty());
}

#[test]
fn repeats_and_faults_count_each_run_once_and_a_lost_catalog_hears_of_the_jobs_again() {
    for seed in 0..8 {
        let mut agent = Agent::on(Memory::new(seed));
        agent.schedule("db", DAY, false);
        agent.save("db", 0);
        agent.rig.memory.environment.set_faults(Faults { throttled: 0.1, lost_reply: 0.3, short: 0.2 });
        let mut events = Vec::new();
        for _ in 0..4 {
            let run = agent.begin("db");
            events.extend([run, agent.failed(run, FailureCause::Command)].map(|run| ("db", JobEvent::Run(run))));
            agent.send(&events);
            agent.wait(9);
        }
        agent.rig.memory.environment.set_faults(Faults::default());
        let job = agent.status().jobs.remove(0).job;
        assert_eq!((job.failures, job.running, agent.history().0.len()), (4, None, 5), "seed {seed}");

        agent.rig.run(RECOVER);
        assert_eq!(agent.alerts(), ["db failing"]);
        agent.rig.memory.table.replace(Default::default());
        agent.rig.run(RECOVER);
        agent.send(&[]);
        agent.wait(48);
        assert!(agent.alerts().contains(&"db overdue".to_owned()), "seed {seed}");
    }
}

#[test]
fn the_history_has_fourteen_months_and_a_busy_job_does_not_crowd_out_a_daily_one() {
    let mut agent = Agent::new();
    for _ in 0..JOB_HISTORY_DAYS + 20 {
        agent.wait(24);
        agent.fail("daily", FailureCause::Source);
    }
    for _ in 0..5 {
        let runs = Vec::from_iter((0..MAX_JOB_REPORTS).map(|_| agent.begin("busy")));
        agent.send(&Vec::from_iter(
            runs.iter().map(|&run| ("busy", JobEvent::Run(agent.failed(run, FailureCause::Source)))),
        ));
    }
    let (runs, dropped) = agent.history();
    let count = |job: &str| runs.iter().filter(|past| past.job == job).count();
    assert_eq!((count("daily"), count("busy"), dropped), (JOB_HISTORY_DAYS.into(), 199, 41));
    let (from, until) = (runs[3].run.started, runs[10].run.started);
    assert_eq!(agent.rig.admin(ListJobRuns { host: agent.status().host.id, from, until }).runs, runs[3..10]);
}

#[test]
fn a_hostile_host_can_neither_claim_a_snapshot_nor_grow_without_limit() {
    let mut agent = Agent::new();
    let run = agent.begin("db");
    let anothers = agent.rig.backup("b", None, 0..1).at.id;
    let (started, ended) = (Timestamp(i64::MAX), Some(Timestamp(i64::MIN)));
    let claim = JobRun { started, ended, outcome: JobOutcome::Complete, snapshot: Some(anothers), ..run };
    agent.send(&[("db", JobEvent::Run(claim))]);
    assert_eq!(agent.status().jobs[0].cause, Some(FailureCause::NoSnapshot));
    for name in ["", "a\nb", &"x".repeat(MAX_WATCHED_NAME_BYTES + 1)] {
        let call = agent.call(&[(name, JobEvent::Removed)]);
        assert_eq!(agent.rig.refusal(Caller::Bearer("a"), call), ErrorCode::BadRequest);
    }

    let schedule = JobSchedule { every: Seconds(u64::MAX), due: Timestamp(i64::MAX), sleeps: true, revision: 0 };
    let many = |prefix: &str| {
        Vec::from_iter((0..MAX_WATCHED_JOBS).map(|number| ScheduledJob { job: format!("{prefix}{number}"), schedule }))
    };
    agent.schedules = many("first");
    assert!(agent.send(&[]).is_empty());
    agent.schedules = many("second");
    assert_eq!((agent.send(&[]).len(), agent.states().len()), (MAX_WATCHED_JOBS, MAX_WATCHED_JOBS));
}

#[test]
fn hosts_with_many_jobs_take_more_pages_of_the_status() {
    let rig = Rig::on(Memory::new(1), Options::default());
    let schedule = JobSchedule { every: DAY, due: Timestamp(0), sleeps: false, revision: 0 };
    let job = |number| ScheduledJob { job: format!("{}{number:03}", "\"".repeat(61)), schedule };
    for number in 0..45 {
        let name = format!("{}{number:02}", "\"".repeat(250));
        rig.admin(AddHost { name: name.clone(), token: Digest::of(name.as_bytes()) });
        let schedules = (0..MAX_WATCHED_JOBS).map(job).collect();
        rig.call(Caller::Bearer(&name), ReportJobs { now: rig.now(), reports: Vec::new(), schedules }).unwrap();
    }
    rig.wait(1);
    assert!(rig.admin(GetStatus::default()).next.is_some());
    let fleet = rig.fleet();
    assert_eq!((fleet.hosts.len(), fleet.problems().len()), (47, 45 * MAX_WATCHED_JOBS));
}

#[test]
fn a_host_follows_its_own_thresholds_or_else_those_of_its_group() {
    let mut agent = Agent::new();
    let group = agent.rig.admin(CreateGroup { name: "servers".to_owned() }).id;
    let (proof, name) = (Digest::of(b"code"), "a".to_owned());
    let parcel = Bytes(vec![1]);
    agent.rig.admin(Invite { proof, parcel, lifetime: DAY, name: Some(name.clone()), uses: 1, group: Some(group) });
    let host = agent.rig.call(Caller::Bearer("code"), Enroll { name, token: Digest::of(b"new") }).unwrap().host.id;
    let run = agent.begin("db");
    let call = agent.call(&[("db", JobEvent::Run(agent.failed(run, FailureCause::Command)))]);
    agent.rig.call(Caller::Bearer("new"), call).unwrap();
    let lenient = AlertRules { failing: 0, ..AlertRules::default() };
    agent.rig.admin(SetGroup { group, setting: GroupSetting::AlertRules(Some(lenient)) });
    assert_eq!(agent.rig.admin(GetAlertRules { host: Some(host) }).group.as_deref(), Some("servers"));
    assert_eq!((agent.states(), agent.alerts()), (vec!["db failing".into()], vec![]));
    agent.rig.admin(SetAlertRules { host: Some(host), rules: Some(AlertRules::default()) });
    assert_eq!(agent.alerts(), ["db failing"]);
}

fn drill(agent: &Agent, snapshot: SnapshotRef, outcome: DrillOutcome, checked: bool) {
    agent.rig.admin(RecordSeriesDrill { snapshot, result: DrillResult { outcome, files: 1, bytes: 1, checked } });
}

fn whole_history(agent: &Agent, host: HostId) -> JobRunPage {
    agent.rig.admin(ListJobRuns { host, from: Timestamp(0), until: Timestamp(i64::MAX) })
}

#[test]
fn a_failed_drill_is_a_problem_until_one_shows_what_it_could_not() {
    let mut agent = Agent::new();
    agent.schedule("db", DAY, false);
    agent.save("db", 0);
    let snapshot = agent.rig.snapshots()[0].reference();
    let has_problem = || agent.rig.problems().contains(&"drill");
    for (outcome, checked, is_problem) in [
        (DrillOutcome::Failed(DrillFailure::Damaged), false, true),
        (DrillOutcome::Empty, false, true),
        (DrillOutcome::Passed, false, false),
        (DrillOutcome::Failed(DrillFailure::Check), true, true),
        (DrillOutcome::Failed(DrillFailure::Scratch), false, true),
        (DrillOutcome::Passed, false, true),
    ] {
        drill(&agent, snapshot, outcome, checked);
        assert_eq!(has_problem(), is_problem, "{outcome:?}");
    }
    agent.wait(40 * 24);
    agent.rig.run(RECOVER);
    assert!(has_problem());
    drill(&agent, snapshot, DrillOutcome::Passed, true);
    assert!(!has_problem());
    assert_eq!(whole_history(&agent, snapshot.host).drills.len(), 6);

    let result = DrillResult { outcome: DrillOutcome::Passed, files: 1, bytes: 0, checked: false };
    assert_eq!(agent.rig.refusal(Caller::Owner, RecordSeriesDrill { snapshot, result }), ErrorCode::BadRequest);

    agent.rig.admin(UnwatchJob { host: snapshot.host, job: "db".to_owned() });
    drill(&agent, snapshot, DrillOutcome::Failed(DrillFailure::Damaged), false);
    agent.wait(34 * 24);
    assert!(has_problem());
    agent.wait(2 * 24);
    assert!(!has_problem());
}

#[test]
fn reads_are_recorded_once_an_hour_and_a_flood_pushes_out_none_from_before() {
    let agent = Agent::new();
    let snapshots = Vec::from_iter((0..20).map(|_| agent.rig.backup_with_stats(0..1, Stats::default()).at));
    for name in ["ann", "bob"] {
        agent.rig.admin(AddToken { name: name.to_owned(), role: Role::Restore, token: Digest::of(name.as_bytes()) });
    }
    let read = |name, snapshot, kind| agent.rig.call(Caller::Bearer(name), RecordRead { snapshot, kind }).unwrap();
    let reads = || whole_history(&agent, snapshots[0].host);
    read("ann", snapshots[0], ReadKind::Restore);
    read("ann", snapshots[0], ReadKind::Restore);
    assert_eq!(reads().reads.len(), 1);
    agent.wait(1);
    read("ann", snapshots[0], ReadKind::Restore);
    let first = reads().reads;
    assert_eq!(first.len(), 2);

    for kind in [ReadKind::Cat, ReadKind::Export, ReadKind::Mount, ReadKind::Console, ReadKind::Drill, ReadKind::Other]
    {
        for snapshot in &snapshots {
            read("ann", *snapshot, kind);
        }
    }
    read("bob", snapshots[1], ReadKind::Restore);
    let page = reads();
    assert_eq!((page.reads.len(), page.dropped_reads), (100, 23));
    assert_eq!((&page.reads[..2], page.reads[99].by.as_str()), (&first[..], "bob"));
}

//! The reasons for which a policy keeps a snapshot. Nothing here reads or writes the catalog.

use std::collections::BTreeMap;

use holdfast_protocol::api::HostState;
use holdfast_protocol::policy::{Policy, Reason, Span};
use holdfast_protocol::{Array, Seconds, SnapshotId, Timestamp};
use jiff::tz::TimeZone;

use crate::nouns::clock::ClockReading;
use crate::rules::alerts::COMPARISON_WINDOW;
use crate::storage::rows::SnapshotState;

/// The part of a snapshot that retention looks at. It is small, so that a flood of snapshots takes little memory.
pub struct SnapshotFacts {
    pub id: SnapshotId,
    pub time: Timestamp,
    pub order: Timestamp,
    /// When this vault got it.
    pub arrived: Timestamp,
    pub source: Array<16>,
    pub complete: bool,
    pub has_files: bool,
    /// Which of the policy's tags it has.
    pub tag: Option<usize>,
    pub state: SnapshotState,
}

/// Every rule that keeps a first or a newest snapshot keeps one of each grade. So a better snapshot is never passed
/// over for a worse one, and yet a host cannot push one out by claiming that a later one is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Grade {
    Any,
    Complete,
    HasFiles,
    /// Complete, and has files.
    Good,
}

impl SnapshotFacts {
    fn is_good(&self) -> bool {
        self.complete && self.has_files
    }

    fn grades(&self) -> impl Iterator<Item = Grade> + Clone + use<> {
        let reached = [
            (Grade::Any, true),
            (Grade::Complete, self.complete),
            (Grade::HasFiles, self.has_files),
            (Grade::Good, self.is_good()),
        ];
        reached.into_iter().filter_map(|(grade, reached)| reached.then_some(grade))
    }
}

/// Names one hour, day, week, month or year. It is equal for two times in the same span, and for no others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SpanId {
    year: i16,
    number: i32,
    /// The offset from UTC, which tells apart the two hours that share a name when the clocks go back.
    offset: i32,
}

/// A series keeps the first snapshot of each grade in each span. This names one such place.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FirstPlace {
    source: Array<16>,
    kind: Span,
    span: SpanId,
    grade: Grade,
}

fn span_of(span: Span, time: Timestamp, zone: &TimeZone) -> SpanId {
    let time = jiff::Timestamp::from_millisecond(time.0).unwrap_or(jiff::Timestamp::UNIX_EPOCH);
    let local = zone.to_datetime(time);
    let day = i32::from(local.day_of_year());
    let week = local.date().iso_week_date();
    match span {
        Span::Hour => SpanId {
            year: local.year(),
            number: day * 24 + i32::from(local.hour()),
            offset: zone.to_offset(time).seconds(),
        },
        Span::Day => SpanId { year: local.year(), number: day, offset: 0 },
        Span::Week => SpanId { year: week.year(), number: week.week().into(), offset: 0 },
        Span::Month => SpanId { year: local.year(), number: local.month().into(), offset: 0 },
        Span::Year => SpanId { year: local.year(), number: 0, offset: 0 },
    }
}

/// The end of a period that began at `from`, or `None` if it is over.
pub fn end_if_running(clock: &ClockReading, from: Timestamp, period: Seconds) -> Option<Timestamp> {
    Some(from + period).filter(|&until| period.0 > 0 && clock.now_for(from) < until)
}

/// The reasons that depend only on a snapshot and those before it. No later snapshot can take one away.
pub fn reasons_by_age(
    policy: &Policy,
    zone: &TimeZone,
    lock: Seconds,
    clock: &ClockReading,
    oldest_first: &[SnapshotFacts],
) -> Vec<Vec<Reason>> {
    let spans = [Span::Hour, Span::Day, Span::Week, Span::Month, Span::Year];
    let windows = [policy.hourly, policy.daily, policy.weekly, policy.monthly, policy.yearly];
    // For each place, when the first snapshot that took it arrived in this vault. A copy or an import gives its own
    // time, so it must not push out a snapshot that was here before it.
    let mut taken = BTreeMap::<FirstPlace, Timestamp>::new();
    let judge = |facts: &SnapshotFacts| {
        let mut reasons = Vec::new();
        if facts.state.held {
            reasons.push(Reason::Held);
        }
        if let Some(until) = end_if_running(clock, facts.time, policy.all) {
            reasons.push(Reason::Recent { until });
        }
        for (of, window) in spans.into_iter().zip(windows).filter(|(_, window)| window.0 > 0) {
            let span = span_of(of, facts.time, zone);
            let places = facts.grades().map(|grade| FirstPlace { source: facts.source, kind: of, span, grade });
            let is_first = places.clone().any(|place| taken.get(&place).is_none_or(|&first| facts.arrived < first));
            if is_first && let Some(until) = end_if_running(clock, facts.time, window) {
                reasons.push(Reason::First { of, until });
            }
            // Undeleting a snapshot must not push out the one that took its place.
            if facts.state.undeleted.is_none() {
                for place in places {
                    taken.entry(place).and_modify(|first| *first = facts.arrived.min(*first)).or_insert(facts.arrived);
                }
            }
        }
        if let Some(index) = facts.tag {
            reasons.push(Reason::Tagged { tag: policy.tags[index].clone() });
        }
        if let Some(until) = facts.state.undeleted.and_then(|time| end_if_running(clock, time, lock)) {
            reasons.push(Reason::Undeleted { until });
        }
        reasons
    };
    oldest_first.iter().map(judge).collect()
}

/// Adds the reasons that count back from the newest.
pub fn add_reasons_by_count(policy: &Policy, oldest_first: &[SnapshotFacts], reasons: &mut [Vec<Reason>]) {
    let mut newer = BTreeMap::<_, u32>::new();
    for (facts, reasons) in oldest_first.iter().zip(reasons).rev() {
        let mut fewest_newer = u32::MAX;
        for grade in facts.grades() {
            let count = newer.entry((facts.source, grade)).or_default();
            fewest_newer = fewest_newer.min(*count);
            *count = count.saturating_add(1);
        }
        if fewest_newer == 0 {
            reasons.push(Reason::Newest);
        }
        if fewest_newer < policy.last {
            reasons.push(Reason::Last);
        }
    }
}

/// Keeps each source's good snapshots from just before a rewrite or a collapse: the last, and the first of the day
/// before, with which it was compared. They stay for as long as any period could keep the ones that followed.
pub fn add_reasons_by_incident(
    at: Timestamp,
    until: Timestamp,
    oldest_first: &[SnapshotFacts],
    reasons: &mut [Vec<Reason>],
) {
    let mut last = BTreeMap::new();
    let mut first_in_window = BTreeMap::new();
    for (index, facts) in oldest_first.iter().enumerate().filter(|(_, facts)| facts.order < at) {
        for grade in facts.grades().filter(|&grade| grade >= Grade::HasFiles) {
            last.insert((facts.source, grade), index);
            if facts.order >= at - COMPARISON_WINDOW {
                first_in_window.entry((facts.source, grade)).or_insert(index);
            }
        }
    }
    for index in last.into_values().chain(first_in_window.into_values()) {
        reasons[index].retain(|reason| !matches!(reason, Reason::BeforeAlert { .. }));
        reasons[index].push(Reason::BeforeAlert { until });
    }
}

/// A revoked host keeps everything. So does a retired one until its last day. After that, only the snapshots that were
/// held, tagged or undeleted stay.
pub fn apply_host_state(state: HostState, clock: &ClockReading, reasons: &mut Vec<Reason>) {
    match state {
        HostState::Active => {}
        HostState::Revoked { .. } => reasons.push(Reason::Revoked),
        HostState::Retired { at, until } => {
            reasons.retain(|why| {
                !matches!(
                    why,
                    Reason::Newest
                        | Reason::Last
                        | Reason::BeforeAlert { .. }
                        | Reason::Recent { .. }
                        | Reason::First { .. }
                )
            });
            if clock.now_for(at) < until {
                reasons.push(Reason::Retired { until });
            }
        }
    }
}

//! The driver of imports, over the real control plane in memory.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use holdfast_control::Options as ControlOptions;
use holdfast_engine::backup::{self, Saved};
use holdfast_engine::keys::{HostKeys, Keyring, NamedScope, PersonalKey};
use holdfast_engine::tree::TreePath;
use holdfast_engine::{Client, Listener, Report, Workers};
use holdfast_import::{Destination, ForeignSnapshot, Options, Outcome, Selection, import, release};
use holdfast_memory::Memory;
use holdfast_protocol::api::{
    Abandon, BeginImport, CreateGroup, Enroll, ErrorCode, Forget, GetVault, Hold, Invite, OpenLease, Quota,
    SetAlertRules, SetKeyring, SetQuota, SignedOrder, Task,
};
use holdfast_protocol::fleet::Fleet;
use holdfast_protocol::{Array, Bytes, Digest, GroupId, RunId, Seconds, Timestamp};
use holdfast_simulation::imports::{self, ABSENT_HOST, FakeRepository, destination, foreign_snapshot};
use holdfast_simulation::setup::{self, Connection, HOST_KEYS, KEYRING, VAULT};
use holdfast_simulation::{Counts, Files, admin};

const SEEDS: u64 = 9;

#[derive(Default)]
struct Warnings(Mutex<Vec<String>>);

impl Listener for Warnings {
    fn missed(&self, _: &TreePath, _: &str) {}

    fn warning(&self, message: &str) {
        self.0.lock().unwrap().push(message.to_owned());
    }
}

struct Rig {
    connection: Connection,
    to: Destination,
    warnings: Arc<Warnings>,
}

impl Rig {
    /// With `host-0` enrolled, the usual thresholds for alerts, and an index that is a sample, as on a stack.
    fn new() -> Self {
        let options = ControlOptions { sampling: ControlOptions::on_lambda().sampling, ..ControlOptions::default() };
        let connection = Connection::owner(&Memory::new(1), options);
        connection.create_vault(setup::settings(), 1).unwrap();
        let warnings = Arc::new(Warnings::default());
        let admin = Client::new(Arc::new(connection.clone()), Report::new(warnings.clone()));
        admin.call(&SetAlertRules { host: None, rules: None }).unwrap();
        Self { connection, to: destination(admin, None), warnings }
    }

    /// One word for each outcome, in the order in which they were told.
    fn import(&self, snapshots: &[ForeignSnapshot], options: &Options) -> Vec<String> {
        let mut told = Vec::new();
        let mut tell = |snapshot: &ForeignSnapshot, outcome: Outcome| {
            told.push(format!("{} {}", snapshot.name, format!("{outcome:?}").split([' ', '(']).next().unwrap()));
        };
        import(&self.to, &mut FakeRepository(snapshots.to_vec()), options, &mut tell).unwrap();
        told
    }

    fn client_with(&self, token: &str) -> Client {
        setup::client(Connection { token: Some(token.to_owned()), ..self.connection.clone() })
    }

    /// Makes an invitation whose code is `code`.
    fn invite(&self, code: &str, name: Option<&str>, group: Option<GroupId>) {
        let (proof, name) = (Digest::of(code.as_bytes()), name.map(str::to_owned));
        self.to
            .admin
            .call(&Invite { proof, parcel: Bytes(vec![1]), lifetime: Seconds(600), name, uses: 1, group })
            .unwrap();
    }

    /// Returns the name that the machine gets. Its token is `token`.
    fn enrol(&self, code: &str, name: &str, token: &str) -> String {
        let call = Enroll { name: name.to_owned(), token: Digest::of(token.as_bytes()) };
        self.client_with(code).call(&call).unwrap().host.name
    }

    /// Backs up with no cache, and checks that this goes on with the series of the newest import, at no cost.
    fn assert_goes_on(&self, token: &str, keys: &HostKeys, mut files: Files) {
        let client = self.client_with(token);
        let Saved { snapshot, host, stats, .. } =
            backup::backup(&client, &Workers::inline(), keys, &mut files, &Default::default()).unwrap();
        let mut own = self.to.admin.snapshots().unwrap();
        own.retain(|listed| listed.snapshot.host == host.id);
        let [.., imported, newest] = &own[..] else { panic!("{} has no imported snapshot", host.name) };
        assert_eq!((newest.snapshot.id, stats.new_bytes), (snapshot, 0));
        assert_eq!(newest.snapshot.contents.source, imported.snapshot.contents.source);
    }
}

#[test]
fn no_story_of_imports_breaks_a_promise() {
    let seeds = std::env::var("HOLDFAST_IMPORT_SEEDS").map_or(SEEDS, |seeds| seeds.parse().unwrap());
    let mut counts = Counts::default();
    for seed in 0..seeds {
        counts.merge(imports::play(seed).unwrap_or_else(|broken| panic!("seed {seed}: {broken}")));
    }
    counts.assert_all_happened(3);
}

#[test]
fn it_goes_oldest_first_and_on_past_damage_and_wrong_times() {
    let rig = Rig::new();
    let day = |day| foreign_snapshot(day, "host-0", Files(day));
    let tomorrow = rig.to.admin.call(&GetVault {}).unwrap().now + Seconds::days(1);
    let snapshots = [
        day(3),
        ForeignSnapshot { tags: vec!["damaged".to_owned()], ..day(2) },
        day(1),
        ForeignSnapshot { time: Timestamp(0), ..day(4) },
        ForeignSnapshot { time: tomorrow, ..day(5) },
    ];
    let told = rig.import(&snapshots, &Options::default());
    assert_eq!(told, ["day-4 Failed", "day-5 Failed", "day-1 Imported", "day-2 Failed", "day-3 Imported"]);
    let only = |name: &str| Selection { snapshots: vec![name.to_owned()], ..Selection::default() };
    assert_eq!(rig.import(&snapshots, &Options { selection: only("id-3"), ..Options::default() }), ["day-3 Present"]);
    for selection in [only("day-9"), only("id-"), Selection { host: Some("other".to_owned()), ..Selection::default() }]
    {
        let options = Options { selection, ..Options::default() };
        assert!(import(&rig.to, &mut FakeRepository(snapshots.to_vec()), &options, &mut |_, _| {}).is_err());
    }
}

#[test]
fn only_a_key_holder_sets_a_time_and_an_administrator_cannot_use_a_hosts_lease() {
    let rig = Rig::new();
    let refusal = |to: &Destination| {
        let mut repository = FakeRepository(vec![foreign_snapshot(1, "host-0", Files(1))]);
        let error = import(to, &mut repository, &Options::default(), &mut |_, _| {}).err().unwrap();
        error.downcast_ref::<holdfast_engine::Error>().unwrap().code()
    };
    let stranger = Keyring::generate(Array([8; 32]).into()).0;
    let without_key = Destination { keyring: stranger, ..destination(rig.to.admin.clone(), None) };
    assert_eq!(refusal(&without_key), Some(ErrorCode::Forbidden));
    let host = rig.client_with("host-0");
    assert_eq!(refusal(&destination(host.clone(), None)), Some(ErrorCode::Forbidden));

    let lease = host.call(&OpenLease { parent: None }).unwrap();
    let order = BeginImport { host: lease.host.id, time: Timestamp(1 << 40), mark: Array([0; 16]), parent: None };
    let unsigned = SignedOrder { turn: RunId::default(), order, key: Array([1; 32]), signature: Array([2; 64]) };
    assert_eq!(host.call(&unsigned).unwrap_err().code(), Some(ErrorCode::Forbidden));
    assert_eq!(rig.to.admin.call(&Abandon { lease: lease.id }).unwrap_err().code(), Some(ErrorCode::Forbidden));
    assert!(rig.to.admin.snapshots().unwrap().is_empty());
}

#[test]
fn it_uses_no_quota_raises_no_alert_and_leaves_the_latest_backup_the_latest() {
    let rig = Rig::new();
    let admin = &rig.to.admin;
    let quota = Quota { upload_bytes: Some(100_000), snapshots: Some(2), first_upload_bytes: None };
    admin.call(&SetQuota { host: None, quota: Some(quota) }).unwrap();
    let cache = tempfile::tempdir().unwrap();
    let own = setup::back_up(&rig.client_with("host-0"), Files(1), cache.path(), 4).unwrap();
    // The last of these is a collapse.
    let snapshots = [(1, 255), (2, 254), (3, 0)].map(|(day, files)| foreign_snapshot(day, "host-0", Files(files)));
    rig.import(&snapshots, &Options::default());

    assert_eq!(admin.snapshots().unwrap().last().unwrap().snapshot.id, own.snapshot);
    let status = Fleet::gather(|call| admin.call(&call)).unwrap().hosts.remove(0);
    assert!(status.alerts.is_empty() && status.backups.snapshots == 4);
    let stored: u64 = admin.snapshots().unwrap().iter().map(|listed| listed.snapshot.contents.stats.stored_bytes).sum();
    assert!(status.uploaded_bytes >= stored, "the vault's size has the imports in it");
    assert_eq!(status.backups.last.unwrap().id, own.snapshot);
    setup::back_up(&rig.client_with("host-0"), Files(1), cache.path(), 4).unwrap();
}

#[test]
fn a_machine_goes_on_with_its_series_whenever_it_enrols() {
    let rig = Rig::new();
    rig.invite("early", Some("invited"), None);
    rig.connection.memory.environment.advance(Seconds(1));
    let hosts = ["host-0", "invited", ABSENT_HOST];
    rig.import(
        &[1, 2, 3].map(|day| foreign_snapshot(day, hosts[usize::from(day) - 1], Files(63))),
        &Options::default(),
    );
    rig.invite("first", None, None);
    rig.invite("second", None, None);
    assert_eq!(rig.enrol("early", "any", "invited"), "invited");
    assert_eq!(rig.enrol("first", ABSENT_HOST, ABSENT_HOST), ABSENT_HOST);
    assert_eq!(rig.enrol("second", ABSENT_HOST, "another"), "absent-2");
    for host in hosts {
        rig.assert_goes_on(host, &HOST_KEYS, Files(63));
    }
    assert!(rig.to.admin.hosts().unwrap().iter().all(|host| !host.never_enrolled));
}

#[test]
fn it_writes_under_the_keys_of_the_machine_or_its_group() {
    let mut rig = Rig::new();
    let group = rig.to.admin.call(&CreateGroup { name: "laptops".to_owned() }).unwrap();
    let enrolled = rig.to.admin.hosts().unwrap()[0].host();
    let keyring = &mut rig.to.keyring;
    keyring.share("a passphrase").unwrap();
    let scopes = [
        NamedScope { group: Some(group.clone()), host: None },
        NamedScope { group: None, host: Some(enrolled.clone()) },
    ];
    for (name, of) in ["ada", "bob"].into_iter().zip(scopes) {
        keyring.add_limited_key(name, &PersonalKey::random().request(VAULT, None), of, Timestamp(0)).unwrap();
    }
    let sealed = keyring.seal(1, "a passphrase").unwrap();
    let mut keys = KEYRING.host_keys().follow(sealed.notice.as_ref().unwrap()).unwrap().unwrap();
    rig.to.admin.call(&SetKeyring { keyring: sealed }).unwrap();

    let snapshots = [foreign_snapshot(1, "host-0", Files(7)), foreign_snapshot(2, ABSENT_HOST, Files(7))];
    rig.import(&snapshots, &Options { group: Some(group.clone()), ..Options::default() });
    rig.assert_goes_on("host-0", &keys.for_backup(&enrolled), Files(7));
    rig.invite("outside", None, None);
    rig.invite("inside", None, Some(group.id));
    assert_eq!(rig.enrol("outside", ABSENT_HOST, "outsider"), "absent-2");
    assert_eq!(rig.enrol("inside", ABSENT_HOST, ABSENT_HOST), ABSENT_HOST);
    keys.terms.group = Some(group);
    rig.assert_goes_on(ABSENT_HOST, &keys.for_backup(&rig.to.admin.hosts().unwrap()[0].host()), Files(7));
    assert!(rig.to.admin.snapshots().unwrap().iter().all(|listed| !listed.snapshot.contents.root.scope.is_vault()));
}

#[test]
fn names_that_a_vault_would_refuse_are_changed_and_told_of() {
    let rig = Rig::new();
    let mut tagged = foreign_snapshot(1, "owner", Files(1));
    tagged.tags.extend(["a\nb".to_owned(), String::new(), "é".repeat(200)]);
    tagged.tags.extend((0..62).map(|number| format!("tag-{number}")));
    rig.import(&[tagged, foreign_snapshot(2, "", Files(1))], &Options::default());

    let listed = rig.to.admin.snapshots().unwrap();
    assert_eq!([&listed[0].snapshot.host_name, &listed[1].snapshot.host_name], ["owner-host", "unknown"]);
    let tags = &listed[0].snapshot.contents.tags;
    assert!(tags.len() == 64 && tags[1] == r"a\nb" && tags[2].starts_with("éé"), "{tags:?}");
    let warnings = rig.warnings.0.lock().unwrap();
    assert!(warnings.len() == 6 && warnings.iter().any(|warning| warning.contains("tag-61")), "{warnings:?}");
}

#[test]
fn a_release_spares_the_users_own_holds_and_what_was_let_go_comes_back_only_when_asked() {
    let rig = Rig::new();
    let admin = &rig.to.admin;
    let snapshots = [1, 2, 3].map(|day| foreign_snapshot(day, "host-0", Files(day)));
    rig.import(&snapshots, &Options::default());
    let listed = admin.snapshots().unwrap();
    assert!(admin.call(&Forget { snapshots: vec![listed[0].reference()] }).is_err());
    let preview = release::preview(admin, listed.clone()).unwrap();
    assert_eq!(Vec::from_iter(preview.iter().map(|held| held.stays)), [false, false, true]);

    admin.call(&Hold { snapshots: vec![listed[0].reference()], held: true }).unwrap();
    assert_eq!(release::release(admin, &preview).unwrap(), 2);
    admin::run(admin, Task::Maintain { dry_run: false }, &mut Rng::with_seed(1)).unwrap();
    assert_eq!(rig.import(&snapshots, &Options::default()), ["day-1 Present", "day-2 Dropped", "day-3 Present"]);
    let again = rig.import(&snapshots, &Options { again: true, ..Options::default() });
    assert_eq!(again, ["day-1 Present", "day-3 Present", "day-2 Imported"]);
}

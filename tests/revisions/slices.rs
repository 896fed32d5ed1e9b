//! Purges, mending and tickets, where files are stored in slices of their earlier versions.

use holdfast_engine::revise::{KeyHolder, Obstacle, Target};
use holdfast_engine::tree::{Cursor, Extent, TreePath};
use holdfast_engine::{Workers, share, verify};
use holdfast_protocol::api::{Forget, Hold, ListedSnapshot, LocateGranted, OpenLease, Task};
use holdfast_protocol::{Format, FrameRef, FrameSet, PackKind, Seconds, paths};
use holdfast_simulation::admin::{self, traces};
use holdfast_simulation::editions::{Edition, QUOTED, QUOTING};
use holdfast_simulation::setup::{self, Connection, VAULT};
use holdfast_simulation::{EditedFiles, Files};

use crate::Vault;

const KEPT: Files = Files(1 << QUOTING | 1);

impl Vault {
    fn back_up_edition(&self, edition: u8) {
        self.back_up(0, EditedFiles { files: KEPT, edition: Edition(edition) });
    }

    fn listed(&self) -> Vec<ListedSnapshot> {
        self.admin().snapshots().unwrap()
    }

    /// Two snapshots slice a chunk of one that is gone. Only that one had the quote from the file that is to be purged.
    fn with_a_quote_between_slices() -> Self {
        let mut vault = Self::new();
        (1..=3).for_each(|edition| vault.back_up_edition(edition));
        let listed = vault.listed();
        let formats = Vec::from_iter(listed.iter().map(|listed| listed.snapshot.contents.format));
        assert_eq!(formats, [Format::FIRST, Format::SECOND, Format::SECOND]);
        vault.admin().call(&Forget { snapshots: vec![listed[0].reference()] }).unwrap();
        for _ in 0..3 {
            vault.wait_out_the_locks();
            vault.run(Task::Maintain { dry_run: false });
        }
        admin::free_unused_chunks(&vault.admin(), false, &mut vault.rng).unwrap();
        vault.assert_holds(&[KEPT, KEPT]);
        assert!(!traces(&vault.connection.memory, QUOTED).is_empty());
        vault
    }

    fn wait_out_the_locks(&self) {
        self.connection.memory.environment.advance(Seconds::days(76));
    }

    fn purge_quoted(&mut self) -> holdfast_engine::revise::Purged {
        admin::purge(&self.admin(), QUOTED, false, &mut self.rng).unwrap()
    }

    #[track_caller]
    fn assert_purge_completes(&mut self) {
        self.purge_quoted();
        self.wait_out_the_locks();
        let purged = self.purge_quoted();
        assert!(purged.complete, "{purged:?}");
        assert_eq!(traces(&self.connection.memory, QUOTED), [""; 0]);
        self.assert_verifies();
    }

    #[track_caller]
    fn assert_verifies(&self) {
        let snapshots = Vec::from_iter(self.listed().into_iter().map(|listed| listed.snapshot));
        let options = verify::Options { sample: 1.0, seed: 0, suspects: FrameSet::default() };
        let mut fail = |problem: verify::Unrestorable| panic!("{}", problem.cause);
        verify::verify(&self.connection.reader(), &Workers::inline(), &snapshots, &options, &mut fail).unwrap();
    }
}

#[test]
fn a_purge_erases_the_bytes_between_the_slices_that_stay() {
    let mut vault = Vault::with_a_quote_between_slices();
    let before = vault.listed();
    let holder = KeyHolder::new(vault.admin(), setup::KEYRING.clone(), Workers::inline()).unwrap();
    let plan = holder.plan(&Target::new(&["/e".to_owned()], false).unwrap()).unwrap();
    assert_eq!((plan.snapshots.len(), plan.snapshots_to_trim.len()), (0, 2));

    vault.assert_purge_completes();
    vault.assert_holds(&[KEPT, KEPT]);
    assert!(vault.listed().iter().zip(before).all(|(new, old)| new.snapshot.id != old.snapshot.id));
    // The host's cache still names the chunk that has been emptied.
    vault.back_up_edition(4);
    vault.lose_the_catalog();
    vault.assert_holds(&[KEPT, KEPT, KEPT]);
    vault.assert_verifies();
}

#[test]
fn a_held_snapshot_that_keeps_such_bytes_keeps_the_purge_unfinished() {
    let mut vault = Vault::with_a_quote_between_slices();
    let snapshots = vec![vault.listed()[0].reference()];
    vault.admin().call(&Hold { snapshots: snapshots.clone(), held: true }).unwrap();
    vault.purge_quoted();
    vault.wait_out_the_locks();
    let purged = vault.purge_quoted();
    assert!(!purged.complete && matches!(purged.obstacles[..], [Obstacle::Snapshot(..)]), "{purged:?}");
    // This must not give the chunk back, or the purge would never look at it again.
    admin::free_unused_chunks(&vault.admin(), false, &mut vault.rng).unwrap();
    vault.admin().call(&Hold { snapshots, held: false }).unwrap();
    vault.assert_purge_completes();
    vault.assert_holds(&[KEPT, KEPT]);
}

#[test]
fn a_purge_trims_nothing_while_an_older_backup_is_open() {
    let mut vault = Vault::with_a_quote_between_slices();
    setup::client(vault.connection.as_host(1)).call(&OpenLease { parent: None }).unwrap();
    let purged = vault.purge_quoted();
    assert!(matches!(purged.obstacles[..], [Obstacle::Backup(_)]) && purged.replaced.is_empty(), "{purged:?}");
    vault.connection.memory.environment.advance(Seconds::days(7));
    vault.assert_purge_completes();
}

#[test]
fn the_new_bytes_of_a_sliced_chunk_are_mended_from_the_same_chunk_stored_whole() {
    let mut vault = Vault::new();
    (1..=2).for_each(|edition| vault.back_up_edition(edition));
    let second = vault.listed().remove(1).snapshot.id;
    let is_of_second = |pack: holdfast_protocol::PackId| pack.lease().snapshot() == second;
    vault.damage_packs(|pack| pack.kind() == Some(PackKind::Data) && is_of_second(pack));
    assert!(!vault.mend(&[]).left.is_empty());
    vault.back_up(1, EditedFiles { files: KEPT, edition: Edition(2) });
    assert!(vault.mend(&[]).left.is_empty());
    vault.assert_holds(&[KEPT, KEPT, KEPT]);
    vault.assert_verifies();
}

#[test]
fn a_ticket_opens_none_of_the_bytes_between_the_slices() {
    let vault = Vault::with_a_quote_between_slices();
    let reader = vault.connection.reader();
    let root = reader.root(&vault.listed()[1].snapshot).unwrap();
    let options = share::Options {
        path: Files::file(QUOTING).0,
        only: Default::default(),
        lifetime: Seconds::days(1),
        name: None,
        location: "/".into(),
    };
    let (ticket, _) = share::share(&reader, &Workers::inline(), &root, options).unwrap();
    let token = Some(ticket.token().reveal().to_owned());
    let holder = share::open(setup::client(Connection { token, ..vault.connection.clone() }), ticket).unwrap();
    let shared = Edition(3).text(QUOTING).unwrap();

    let mut frames = FrameSet::default();
    let mut downloaded = Vec::<u8>::new();
    for entry in Cursor::open(&holder.reader, &holder.root.tree, &TreePath::root()).unwrap() {
        for extent in entry.unwrap().extents {
            let Extent::Chunk(chunk) = extent else { panic!("a ticket has only whole chunks: {extent:?}") };
            let frame = holder.reader.frame(chunk.place.frame_ref()).unwrap();
            downloaded.extend(holder.reader.chunk(&frame, &chunk).unwrap());
            frames.insert(chunk.place.frame_ref());
        }
    }
    assert_eq!(downloaded, shared);
    for (stored, _) in vault.connection.memory.bucket.all_versions(VAULT) {
        let Some((pack, _)) = paths::parse_pack(&stored.path) else { continue };
        let granted = holder.reader.client.call(&LocateGranted { packs: vec![pack] }).into_iter().flatten().flatten();
        frames.extend(granted.flat_map(|location| location.frames).map(|frame| FrameRef { pack, frame: frame.number }));
    }
    for at in frames.iter() {
        let is_shared = |chunk: &[u8]| shared.windows(chunk.len()).any(|window| window == chunk);
        assert!(holder.reader.frame(at).unwrap().iter().all(is_shared), "{at:?}");
    }
}

//! Finding the vault at an `s3://` address, and deciding whether it can be written there.

use anyhow::{Result, bail};
use holdfast_aws::{BucketAccess, BucketPlace, FindError, ReadOnlyBucket, WritableBucket};
use holdfast_control::Control;
use holdfast_control::ports::PortError;
use holdfast_engine::Client;
use holdfast_journal::Unusable;
use holdfast_protocol::{Token, VaultId};

use super::login;
use super::shared::SharedPlane;
use crate::error::Error;
use crate::session::Session;
use crate::temporary_catalog::TemporaryCatalog;

/// A vault that has its catalog in the bucket.
pub struct BucketVault {
    plane: SharedPlane,
    /// `None` while the vault has yet to be created.
    objects: Option<ReadOnlyBucket>,
    /// How it was reached, if this machine is to keep that once the vault has been created.
    new_login: Option<(BucketPlace, BucketAccess)>,
}

pub enum Opened {
    Writable(BucketVault),
    ReadOnly(TemporaryCatalog),
}

/// Whether an `s3://` address is outside the places where stacks and servers keep their vaults.
pub fn is_own_bucket(url: &str) -> bool {
    BucketPlace::parse(url).is_ok_and(|place| !place.is_served())
}

/// With a kept login the vault is known to be there, so this waits for it as for any other that cannot be reached.
fn find(session: &Session, url: &str) -> Result<ReadOnlyBucket> {
    let place = BucketPlace::parse(url)?;
    let Some(access) = login::load(session, &place)? else {
        return Ok(ReadOnlyBucket::open_with(&place, &BucketAccess::from_environment()?)?);
    };
    if access.overrules_endpoint() {
        let endpoint = access.endpoint.as_deref().unwrap_or("AWS");
        session
            .frontend
            .inform(&format!("{place} is at {endpoint}, as this machine's login says, and not at AWS_ENDPOINT_URL"));
    }
    loop {
        match ReadOnlyBucket::open_with(&place, &access) {
            Err(FindError::Unavailable(cause)) if session.wait_for_bucket(&cause)? => {}
            Err(error @ FindError::Failed(_)) => {
                bail!("{error}; if its key or its endpoint has changed, run `holdfast login --vault {place}`")
            }
            found => return Ok(found?),
        }
    }
}

fn read_only(objects: ReadOnlyBucket, reason: String, is_damage: bool) -> Result<Opened> {
    TemporaryCatalog::for_bucket(objects, reason, is_damage).map(Opened::ReadOnly)
}

/// What keeps the catalog in the bucket from being used. The inner error is the store's refusal to show it.
fn fault_of(session: &Session, plane: &SharedPlane) -> Result<Result<Option<Unusable>, PortError>> {
    loop {
        match plane.catalog.load() {
            Ok(None) if !plane.control.describes_store(plane.vault)? => return Ok(Ok(Some(Unusable::Absent))),
            Err(PortError::Transient(cause)) if session.wait_for_bucket(&cause)? => {}
            Err(PortError::Transient(cause)) => bail!("cannot read the vault's catalog: {cause}"),
            loaded => return Ok(loaded),
        }
    }
}

impl BucketVault {
    /// A vault that cannot be written is read from its objects alone.
    pub(crate) fn open(session: &Session, url: &str) -> Result<Opened> {
        let objects = find(session, url)?;
        let plane = match objects.writable() {
            Ok(bucket) => SharedPlane::new(session, bucket, objects.vault())?,
            Err(reason) => return read_only(objects, reason, false),
        };
        let advice = "so the vault is read-only until `holdfast recover` has made a new one";
        match fault_of(session, &plane)? {
            Ok(None) => {}
            Ok(Some(fault)) => {
                return read_only(objects, format!("{fault}, {advice}"), matches!(fault, Unusable::Damaged(_)));
            }
            // A restore needs only the objects, and a policy may allow no more.
            Err(error) => return read_only(objects, format!("{error}; so the vault is read-only"), false),
        }
        // A catalog that cannot even be asked says so at the next call.
        if let Ok(Some(unknown)) = plane.control.unknown_record(plane.vault) {
            let behind = format!("the vault's catalog does not know {unknown}, as when the bucket has lost objects");
            session.report.warn(format!("{behind}; rebuilding it from the stored objects"));
            if let Err(error) = plane.control.mend_rollback(plane.vault) {
                return read_only(objects, format!("{behind}, and `holdfast recover` must be run: {error}"), true);
            }
        }
        Ok(Opened::Writable(Self { plane, objects: Some(objects), new_login: None }))
    }

    /// A catalog that is sound stays, since others may be using it. Any other gives way to an empty one.
    pub(crate) fn open_for_recovery(session: &Session, url: &str) -> Result<Self> {
        let objects = find(session, url)?;
        if objects.place().is_served() {
            let advice = "add --stack NAME, to say which stack's table to rebuild; for a server, give the vault's URL and \
                          the owner's secret";
            return Err(Error::InvalidSetting(advice.to_owned()).into());
        }
        let plane = SharedPlane::new(session, objects.writable().map_err(anyhow::Error::msg)?, objects.vault())?;
        if fault_of(session, &plane)??.is_some() {
            plane.catalog.begin_anew();
        }
        Ok(Self { plane, objects: Some(objects), new_login: None })
    }

    /// The place for a new vault, which is ready for the call that creates it.
    pub(crate) fn prepare(session: &Session, url: &str, id: VaultId) -> Result<Self> {
        let place = BucketPlace::parse(url)?;
        let access = BucketAccess::from_environment()?;
        let plane = SharedPlane::new(session, WritableBucket::prepare(place.clone(), &access)?, id)?;
        plane.catalog.begin_anew();
        Ok(Self { plane, objects: None, new_login: Some((place, access)) })
    }

    /// Keeps the endpoint and the credentials that this process's variables give, once they have led to a vault.
    pub(crate) fn log_in(session: &Session, url: &str) -> Result<VaultId> {
        let place = BucketPlace::parse(url)?;
        let access = BucketAccess::from_environment()?;
        let vault = ReadOnlyBucket::open_with(&place, &access)?.vault();
        login::save(session, &place, &access).map(|()| vault)
    }

    /// For a vault that has just been created: keeps the way to it, and says what protects it.
    pub(crate) fn finish_creating(&self, session: &Session) -> Result<()> {
        session.frontend.inform(if self.has_locks() {
            "the bucket has Object Lock. Whoever holds its credentials can delete whatever is not locked, and locks run \
             out unless a backup or `maintain` renews them"
        } else {
            "the bucket has no Object Lock, so whoever holds its credentials can delete every backup in it"
        });
        self.new_login.iter().try_for_each(|(place, access)| login::save(session, place, access))
    }

    pub(crate) fn id(&self) -> VaultId {
        self.plane.vault
    }

    pub(crate) fn has_locks(&self) -> bool {
        self.plane.has_locks
    }

    pub fn control(&self) -> &Control {
        &self.plane.control
    }

    pub(crate) fn client(&self, session: &Session, token: Option<Token>) -> Client {
        self.plane.client(session, token)
    }

    /// That is known only once a write has been tried.
    pub(crate) fn is_read_only(&self) -> bool {
        self.plane.catalog.refusal().is_some()
    }

    /// A catalog that this process can write to, if the store does not let it write to the vault's own.
    pub(crate) fn temporary_if_read_only(&self) -> Result<Option<TemporaryCatalog>> {
        // Any other failure is for the next call to try again, or to report.
        let _ = self.plane.catalog.try_writing();
        let refused = self.objects.clone().zip(self.plane.catalog.refusal());
        refused.map(|(objects, reason)| TemporaryCatalog::for_bucket(objects, reason, false)).transpose()
    }
}

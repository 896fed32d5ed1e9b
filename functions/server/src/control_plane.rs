//! The control plane over one store and its catalog.

use std::sync::Arc;

use anyhow::Result;
use holdfast_control::ports::{DiskRoom, Objects, Ports, Workflows};
use holdfast_control::{Control, Options};
use holdfast_local::Folder;
use holdfast_protocol::{Digest, VaultId};

use crate::notifier::Notifier;
use crate::proxied_objects::ProxiedObjects;
use crate::run_queue::RunQueue;
use crate::runner::Runner;
use crate::shared_runs::SharedRuns;

pub struct ControlPlane {
    /// For clients. The runs that they start go on in the background.
    pub api: Control,
    pub runner: Runner,
    pub objects: Arc<ProxiedObjects>,
    /// The one vault that a folder holds. `None` for a bucket.
    pub folder_vault: Option<VaultId>,
    /// Only for a folder that other processes serve too.
    pub shared_runs: Option<Arc<SharedRuns>>,
}

impl ControlPlane {
    pub fn new(ports: Ports, folder_vault: Option<VaultId>, owner: Digest, notifier: &Arc<Notifier>) -> Result<Self> {
        let plane = Self::build(ports, folder_vault, None, owner, notifier)?;
        for vault in plane.vaults()? {
            plane.runner.fail_interrupted_runs(vault)?;
        }
        Ok(plane)
    }

    /// For a folder that other processes serve too, whose runs must be left alone.
    pub fn of_shared_folder(folder: &Folder, owner: Digest, notifier: &Arc<Notifier>) -> Result<Self> {
        let plane = Self::build(folder.ports(), Some(folder.vault()), Some(folder), owner, notifier)?;
        plane.fail_abandoned_runs();
        Ok(plane)
    }

    fn build(
        ports: Ports,
        folder_vault: Option<VaultId>,
        shared: Option<&Folder>,
        owner: Digest,
        notifier: &Arc<Notifier>,
    ) -> Result<Self> {
        let objects = Arc::new(ProxiedObjects::new(ports.objects.clone(), folder_vault.is_some())?);
        let ports = Ports { objects: objects.clone(), ..ports };
        let runner = Runner::new(Control::new(ports.clone(), Options::default()), notifier);
        let shared_runs = shared.map(|folder| Arc::new(SharedRuns::new(folder, &runner)));
        let workflows: Arc<dyn Workflows> = match &shared_runs {
            Some(runs) => runs.clone(),
            None => Arc::new(RunQueue::new(&runner)),
        };
        let api = Control::new(Ports { workflows, ..ports }, Options { owner: Some(owner), ..Options::default() });
        Ok(Self { api, runner, objects, folder_vault, shared_runs })
    }

    pub fn fail_abandoned_runs(&self) {
        self.shared_runs.iter().for_each(|runs| runs.fail_abandoned());
    }

    pub fn vaults(&self) -> Result<Vec<VaultId>> {
        Ok(self.api.registered_vaults()?)
    }

    /// Also fills a folder's reserve again, as far as there is room.
    pub fn is_disk_full(&self) -> bool {
        self.objects.disk().is_some_and(DiskRoom::is_full)
    }

    pub fn locks(&self) -> bool {
        self.objects.locks()
    }
}

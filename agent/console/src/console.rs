//! Starting the console.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::{panic, thread};

use anyhow::Result;
use holdfast_session::Session;
use holdfast_web::Server;

use crate::access::Access;
use crate::link_requests::LinkRequests;
use crate::restores::Restores;
use crate::routes;
use crate::session_thread::{SessionThread, Tasks};
use crate::vault::OpenVault;

/// A console that has its port and its vault, but does not answer yet.
pub struct Console<'a> {
    session: &'a Session,
    session_thread: SessionThread,
    tasks: Tasks,
    server: Server,
    access: Arc<Access>,
    vault: OpenVault,
}

impl<'a> Console<'a> {
    /// Listens on 127.0.0.1, on any free port if none is given. With no terminal to print links on, it honours those of
    /// [`request_link`](crate::request_link).
    pub fn open(session: &'a Session, port: Option<u16>, has_terminal: bool) -> Result<Self> {
        let server = Server::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0)).into())?;
        let port = server.address().port();
        let (session_thread, tasks) = SessionThread::new();
        let vault = OpenVault::open(session, session_thread.clone())?;
        let requests = (!has_terminal).then(|| LinkRequests::open(&session.home, port)).transpose();
        let requests = requests.unwrap_or_else(|error| {
            session.report.warn(format!("`holdfast console --new-link` will not work: {error:#}"));
            None
        });
        Ok(Self { session, session_thread, tasks, server, access: Arc::new(Access::new(port, requests)), vault })
    }

    /// For making links, also while the console runs.
    pub fn access(&self) -> Arc<Access> {
        Arc::clone(&self.access)
    }

    /// Answers requests until `should_stop` says so.
    pub fn run(self, should_stop: impl Fn() -> bool + Send) -> Result<()> {
        let Self { session, session_thread, tasks, server, access, vault } = self;
        let router = routes::router(Arc::clone(&access), vault, Restores::new(session.home.restores()));
        let served = thread::scope(|scope| {
            let serving = scope.spawn(move || {
                let served = server.run(router, None, should_stop);
                session_thread.stop();
                served
            });
            tasks.run_until_stopped(session);
            serving.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        });
        access.stop_taking_requests();
        served
    }
}

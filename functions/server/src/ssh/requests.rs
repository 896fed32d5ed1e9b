//! Reading a connection's requests, and answering each on a thread of its own.

use std::io::{self, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Mutex;
use std::thread;

use holdfast_plumbing::lock;
use holdfast_protocol::api::{self, ApiError, ErrorCode};
use holdfast_ssh::frame::{self, Frame};
use holdfast_ssh::{Reply, Request};

use super::folder::{Answer, FarFolder, Upload};
use super::workload::Workload;

/// An error may quote the request.
const MAX_ERROR_LETTERS: usize = 4000;

type Work<'a> = Box<dyn FnOnce() -> Answer + Send + 'a>;

pub struct Replies<'a>(Mutex<&'a mut (dyn Write + Send)>);

impl<'a> Replies<'a> {
    pub fn new(output: &'a mut (dyn Write + Send)) -> Self {
        Self(Mutex::new(output))
    }

    pub fn send(&self, id: u32, answer: Answer) {
        let too_large = || ApiError::new(ErrorCode::TooLarge, "the reply is too long; run this on the vault's machine");
        let done = answer.and_then(|body| frame::encode(id, &Reply::Done, &body).ok_or_else(too_large));
        self.write(done.map_or_else(|error| failure(id, error), Some));
    }

    pub fn send_heartbeat(&self) {
        self.write(frame::encode(0, &Reply::Heartbeat, &[]));
    }

    /// When the connection is gone, the input ends too, and that is what stops the work.
    fn write(&self, frame: Option<Vec<u8>>) {
        let mut output = lock(&self.0);
        let _ = output.write_all(&frame.unwrap_or_default()).and_then(|()| output.flush());
    }
}

fn failure(id: u32, ApiError { code, message }: ApiError) -> Option<Vec<u8>> {
    let message: String = message.chars().take(MAX_ERROR_LETTERS).collect();
    frame::encode(id, &Reply::Failed(ApiError::new(code, message)), &[])
}

/// Returns what ended the input, once every request that had come whole is answered.
pub fn answer_all(
    input: &mut dyn Read,
    replies: &Replies,
    folder: &FarFolder,
    check_mounted: &dyn Fn(&Path) -> anyhow::Result<()>,
) -> io::Error {
    let workload = Workload::default();
    // Packs come one after another, so whatever else fills the workload ends without any more input.
    let mut receiving: Option<(u32, Upload)> = None;
    thread::scope(|scope| {
        let start = |id: u32, bytes: usize, work| {
            let share = workload.add(bytes);
            scope.spawn(move || {
                replies.send(id, run(work));
                drop(share);
            });
        };
        loop {
            workload.wait_for_room();
            let Frame { id, head, body } = match frame::read(input) {
                Ok(frame) => frame,
                Err(error) => return error,
            };
            match head {
                Request::Call { vault, name, token } => {
                    let bytes = body.len() + api::MAX_BODY_BYTES;
                    start(id, bytes, Box::new(move || folder.call(vault, &name, token, &body)) as Work);
                }
                Request::Get { url, start: first, end } => {
                    let length = end.saturating_sub(first).min(frame::MAX_BODY_BYTES as u64);
                    start(id, length as usize, Box::new(move || folder.get(&url, first..first + length)));
                }
                Request::Put { url, length } => {
                    receiving = None;
                    match folder.begin_put(&url, length) {
                        Ok(upload) => receiving = Some((id, upload)),
                        Err(error) => replies.send(id, Err(error)),
                    }
                }
                // The bytes of a PUT that was refused are passed over.
                Request::Data => {
                    if let Some((_, upload)) = receiving.as_mut().filter(|(open, _)| *open == id) {
                        upload.add(&body);
                    }
                }
                Request::Open => start(id, 0, Box::new(|| folder.open())),
                Request::CheckNew { on_this_disk } => {
                    replies.send(id, folder.check_new(if on_this_disk { &|_| Ok(()) } else { check_mounted }));
                }
                Request::PrepareRecovery => start(id, 0, Box::new(|| folder.prepare_recovery())),
                Request::Repair { parity } => start(id, 0, Box::new(move || folder.repair(parity))),
                Request::Hello { .. } | Request::Unknown => {
                    let message = "the vault's machine does not know this request; upgrade Holdfast there";
                    replies.send(id, Err(ApiError::new(ErrorCode::Failed, message)));
                }
            }
            if let Some((id, upload)) = receiving.take_if(|(_, upload)| upload.is_complete()) {
                start(id, upload.length, Box::new(|| upload.store()));
            }
        }
    })
}

/// A request that got no reply would be waited for as long as the heartbeat goes on.
fn run(work: Work) -> Answer {
    let crashed = |_| Err(ApiError::new(ErrorCode::Failed, "Holdfast hit a bug on the vault's machine"));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(crashed)
}

//! Bodies as a blocking handler sees them: `Read` on the way in, and `Write` on the way out.

use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll};

use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body as _, Bytes, Frame, Incoming};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::{IDLE_TIME, Response};

const SLICE_BYTES: usize = 64 << 10;

/// A request's body. One that is cut short, or stands still for too long, is an error.
pub struct Body {
    incoming: Incoming,
    rest: Bytes,
}

impl Body {
    pub(super) fn new(incoming: Incoming) -> Self {
        Self { incoming, rest: Bytes::new() }
    }

    /// Fails with `FileTooLarge` past `limit` bytes.
    pub fn read_all(&mut self, limit: usize) -> io::Result<Vec<u8>> {
        let (mut bytes, limit) = (Vec::new(), limit as u64);
        if self.incoming.size_hint().lower() > limit || self.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
            return Err(io::Error::new(ErrorKind::FileTooLarge, format!("the limit is {limit} bytes in a request")));
        }
        Ok(bytes)
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.rest.is_empty() {
            let next = Handle::current().block_on(async { timeout(IDLE_TIME, self.incoming.frame()).await })?;
            let Some(frame) = next else { return Ok(0) };
            self.rest = frame.map_err(io::Error::other)?.into_data().unwrap_or_default();
        }
        let taken = self.rest.split_to(self.rest.len().min(buffer.len()));
        buffer[..taken.len()].copy_from_slice(&taken);
        Ok(taken.len())
    }
}

type Producer = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

/// A reply's body.
pub enum Content {
    Whole(Vec<u8>),
    /// Runs on the handler's thread. An error cuts the connection, so that a part never passes for the whole.
    Streamed(Producer),
}

pub(super) type Outgoing = Either<Full<Bytes>, Slices>;

pub(super) fn whole(bytes: Vec<u8>) -> Outgoing {
    Either::Left(Full::new(bytes.into()))
}

/// Hands the reply to `begin`, and then produces its body if that is streamed.
pub(super) fn respond(response: Response, begin: impl FnOnce(hyper::Response<Outgoing>)) {
    let (head, produce) = match response.into_parts() {
        (head, Content::Whole(bytes)) => return begin(hyper::Response::from_parts(head, whole(bytes))),
        (head, Content::Streamed(produce)) => (head, produce),
    };
    let (sender, receiver) = mpsc::channel(2);
    begin(hyper::Response::from_parts(head, Either::Right(Slices(receiver))));
    let mut out = BufWriter::with_capacity(SLICE_BYTES, Out(sender));
    if produce(&mut out).and_then(|()| out.flush()).is_ok() {
        // The client may have gone.
        let _ = out.get_ref().0.blocking_send(None);
    }
}

/// Only a `None` ends it well, so a producer that fails or panics cuts it short.
pub(super) struct Slices(mpsc::Receiver<Option<Bytes>>);

impl hyper::body::Body for Slices {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.0.poll_recv(context).map(|next| match next {
            Some(slice) => slice.map(|slice| Ok(Frame::data(slice))),
            None => Some(Err(ErrorKind::UnexpectedEof.into())),
        })
    }
}

struct Out(mpsc::Sender<Option<Bytes>>);

impl Write for Out {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let slice = &bytes[..bytes.len().min(SLICE_BYTES)];
        let sent = self.0.blocking_send(Some(Bytes::copy_from_slice(slice)));
        sent.map(|()| slice.len()).map_err(|_| ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

//! Accepting connections, and handing their requests to a router.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use axum::Router;
use axum::http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, Request, Response, StatusCode};
use axum::response::IntoResponse;
use holdfast_plumbing::files;
use holdfast_protocol::api::{ApiError, ErrorCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Builder;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use crate::connections::{ConnectionSlot, Connections};
use crate::exchange::Exchange;
use crate::limits::{HEADER_TIME, MAX_BUFFER_BYTES, MAX_CONNECTIONS, SHUTDOWN_TIME};
use crate::reply::{Json, SlicedBody};
use crate::request_body::DiscardOnDrop;
use crate::socket::WriteTimeoutStream;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The first byte that a TLS client sends.
const TLS_HANDSHAKE: u8 = 22;

pub struct Server {
    listener: std::net::TcpListener,
    address: SocketAddr,
}

impl Server {
    pub fn bind(address: SocketAddr) -> Result<Self> {
        let bind = || -> io::Result<Self> {
            let listener = std::net::TcpListener::bind(address)?;
            listener.set_nonblocking(true)?;
            Ok(Self { address: listener.local_addr()?, listener })
        };
        bind().with_context(|| format!("cannot listen on {address}"))
    }

    /// With the port that the system chose, if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `should_stop` says so.
    pub fn run(
        self,
        router: Router,
        tls: Option<Arc<rustls::ServerConfig>>,
        should_stop: impl Fn() -> bool,
    ) -> Result<()> {
        // A connection may have a file open besides its socket.
        files::raise_open_file_limit();
        let runtime = Builder::new_multi_thread().max_blocking_threads(MAX_CONNECTIONS).enable_all().build()?;
        let served = runtime.block_on(async {
            // The router's state may block as it is dropped, so this thread keeps a copy until the runtime is gone.
            tokio::spawn(accept(TcpListener::from_std(self.listener)?, tls.map(TlsAcceptor::from), router.clone()));
            while !should_stop() {
                sleep(POLL_INTERVAL).await;
            }
            Ok(())
        });
        runtime.shutdown_timeout(SHUTDOWN_TIME);
        served
    }
}

async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, router: Router) {
    let connections = Connections::new();
    loop {
        // It fails when a client has gone already, or files have run out. Neither lasts.
        let Ok((socket, from)) = listener.accept().await else {
            sleep(POLL_INTERVAL).await;
            continue;
        };
        let slot = connections.add(from.ip()).await;
        let connection = serve_socket(socket, tls.clone(), Arc::clone(&slot), router.clone());
        tokio::spawn(async move {
            // If the connection breaks, its client reports that.
            tokio::select! {
                _ = connection => {}
                () = slot.evicted() => {}
            }
        });
    }
}

async fn serve_socket(
    socket: TcpStream,
    tls: Option<TlsAcceptor>,
    slot: Arc<ConnectionSlot>,
    router: Router,
) -> Result<()> {
    socket.set_nodelay(true)?;
    let mut first = [TLS_HANDSHAKE];
    if tls.is_some() {
        timeout(HEADER_TIME, socket.peek(&mut first)).await??;
    }
    let socket = WriteTimeoutStream::new(socket);
    match tls {
        Some(_) if first != [TLS_HANDSHAKE] => serve_http(socket, slot, Router::new().fallback(ask_for_tls)).await,
        Some(tls) => serve_http(timeout(HEADER_TIME, tls.accept(socket)).await??, slot, router).await,
        None => serve_http(socket, slot, router).await,
    }
}

/// Without this, a client that was given `http://` would see only a broken connection, and keep trying.
async fn ask_for_tls() -> impl IntoResponse {
    let message = "this server speaks only TLS; use the whole https:// URL that `holdfast serve` prints";
    (StatusCode::BAD_REQUEST, Json(json!(ApiError::new(ErrorCode::Failed, message))))
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
    slot: Arc<ConnectionSlot>,
    router: Router,
) -> Result<()> {
    let service = service_fn(move |request| answer(request, Exchange::new(Arc::clone(&slot)), router.clone()));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(MAX_BUFFER_BYTES);
    Ok(http.serve_connection(TokioIo::new(stream), service).await?)
}

async fn answer(
    request: Request<Incoming>,
    exchange: Exchange,
    mut router: Router,
) -> Result<Response<SlicedBody>, Infallible> {
    let mut request = request.map(DiscardOnDrop::new);
    request.extensions_mut().insert(exchange.clone());
    // A handler's blocking work cannot be cancelled. So the handler is a task of its own, which outlives a closed
    // connection and counts against the limits until it ends.
    let handler_exchange = exchange.clone();
    let handler = tokio::spawn(async move {
        let _exchange = handler_exchange;
        router.call(request).await.into_response()
    });
    let mut response = handler.await.unwrap_or_else(|_panic| StatusCode::INTERNAL_SERVER_ERROR.into_response());
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response.map(|body| SlicedBody::new(body, exchange)))
}

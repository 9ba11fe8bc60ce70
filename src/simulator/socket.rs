//! Connections that can be broken on purpose, which HTTP libraries have no call for.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, ready},
};

use axum::{
    extract::connect_info::Connected,
    serve::{IncomingStream, Listener},
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpListener, TcpStream},
};

use super::signal::{Signal, Subscription};

/// Lets a handler close the connection that it answers.
#[derive(Clone, Default)]
pub(super) struct CloseHandle {
    is_closing: Arc<AtomicBool>,
}

impl CloseHandle {
    /// Closes the connection once all that was written has been sent, and never returns.
    ///
    /// A body that merely failed would lose whatever the server still had in its buffer. The
    /// server flushes whenever a handler or body waits, so the socket acts on this in its flush.
    pub async fn close_after_flush<T>(&self) -> T {
        self.is_closing.store(true, Ordering::Relaxed);
        std::future::pending().await
    }
}

impl Connected<IncomingStream<'_, ClosableListener>> for CloseHandle {
    fn connect_info(stream: IncomingStream<'_, ClosableListener>) -> Self {
        stream.io().closer.clone()
    }
}

/// A listener whose connections each have a [`CloseHandle`], and all end when `stop` fires.
pub(super) struct ClosableListener {
    listener: TcpListener,
    stop: Signal,
}

impl ClosableListener {
    pub fn new(listener: TcpListener, stop: Signal) -> Self {
        Self { listener, stop }
    }
}

impl Listener for ClosableListener {
    type Io = Socket;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Socket, SocketAddr) {
        let (tcp, peer) = Listener::accept(&mut self.listener).await;
        // This fails only if the peer has gone, which the first read reports.
        let _ = tcp.set_nodelay(true);
        let socket = Socket {
            tcp,
            closer: CloseHandle::default(),
            stopped: self.stop.subscribe(),
        };
        (socket, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }
}

pub(super) struct Socket {
    tcp: TcpStream,
    closer: CloseHandle,
    stopped: Subscription,
}

impl Socket {
    fn tcp(&mut self, cx: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        // A oneshot must not be polled again once it has resolved.
        if self.stopped.is_terminated() || Pin::new(&mut self.stopped).poll(cx).is_ready() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Ok(Pin::new(&mut self.tcp))
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.tcp(cx)?.poll_read(cx, buf)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.tcp(cx)?.poll_write(cx, buf)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.tcp(cx)?.poll_flush(cx))?;
        if self.closer.is_closing.load(Ordering::Relaxed) {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.tcp(cx)?.poll_shutdown(cx)
    }
}

//! Lets the streams of a connection share their writes.
//!
//! A commit wakes many streams at once, and each wakes its connection, which would make a system
//! call for that one word. So a small write first lets the tasks that are ready have their turn.
//! Without that, a tenth of the throughput is lost.

use std::{
    io::{self, IoSlice},
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tonic::transport::server::{Connected, TcpConnectInfo};

/// A write of this many bytes goes at once.
const LARGE_WRITE: usize = 8 << 10;
/// The first bytes go at once. They hold any TLS handshake, which tries only once to say why it failed.
const HANDSHAKE_SIZE: usize = 64 << 10;

/// A connection whose small writes go to the back of the runtime's queue once.
pub struct CoalescingSocket {
    socket: TcpStream,
    written: usize,
    has_yielded: bool,
}

impl From<TcpStream> for CoalescingSocket {
    fn from(socket: TcpStream) -> Self {
        Self {
            socket,
            written: 0,
            has_yielded: false,
        }
    }
}

impl Connected for CoalescingSocket {
    type ConnectInfo = TcpConnectInfo;

    fn connect_info(&self) -> TcpConnectInfo {
        self.socket.connect_info()
    }
}

impl AsyncRead for CoalescingSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(task, buffer)
    }
}

impl AsyncWrite for CoalescingSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        task: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(task, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let is_small = slices.iter().map(|slice| slice.len()).sum::<usize>() < LARGE_WRITE;
        // A write that waits for the peer does not yield again, or it would spin.
        if is_small && self.written > HANDSHAKE_SIZE && !mem::replace(&mut self.has_yielded, true) {
            task.waker().wake_by_ref();
            return Poll::Pending;
        }
        let written = ready!(Pin::new(&mut self.socket).poll_write_vectored(task, slices))?;
        self.written = self.written.saturating_add(written);
        self.has_yielded = false;
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(task)
    }
}

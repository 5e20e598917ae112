//! Stops a write that has outlived its try at the socket itself.
//!
//! The engine checks a write's deadline before it is handed to hyper, whose task writes it a moment later, and the kernel may
//! send it later still. Either could deliver a write that others have given up on long ago.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use socket2::{SockRef, Socket};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Longer than a timer is ever late in a running process, and shorter than a row's deadline is after its last try.
const SLACK: Duration = Duration::from_millis(250);

/// One connection's fuse: the deadlines of the writes that are under way on it, or were left unanswered.
#[derive(Default)]
pub(super) struct Fuse {
    is_armed: AtomicBool,
    deadlines: Mutex<Vec<Instant>>,
    /// The latest write's timeout, in milliseconds.
    timeout_ms: AtomicU64,
    reads: AtomicU64,
    is_retired: AtomicBool,
    /// The socket has not taken all that it was given.
    is_blocked: AtomicBool,
    close: Mutex<Close>,
}

/// What becomes of the bytes that the kernel still holds when the socket closes. Only an accepted request's may arrive.
#[derive(Default)]
enum Close {
    #[default]
    Reset,
    /// Until we have seen the answer. If hyper ends the connection meanwhile, this keeps its socket open.
    Undecided(Option<Socket>),
    Graceful,
}

/// One write's deadline on a fuse. Unless it is disarmed, the connection will blow.
pub(crate) struct Armed {
    fuse: Arc<Fuse>,
    deadline: Instant,
    /// How much longer the other calls on a shared connection get.
    grace: Option<Duration>,
}

impl Fuse {
    pub fn arm(self: &Arc<Self>, remaining: Duration, timeout: Duration, settle_time: Duration) -> Armed {
        let (deadline, mut deadlines) = (Instant::now() + remaining + SLACK, self.deadlines.lock());
        deadlines.push(deadline);
        self.is_armed.store(true, Relaxed);
        self.timeout_ms.store((timeout + SLACK).as_millis() as u64, Relaxed);
        Armed { fuse: self.clone(), deadline, grace: Some(settle_time / 2) }
    }

    pub fn is_blown(&self) -> bool {
        self.is_armed.load(Relaxed) && self.deadlines.lock().iter().min().is_some_and(|first| *first < Instant::now())
    }

    /// It rises whenever bytes arrive.
    pub fn reads(&self) -> u64 {
        self.reads.load(Relaxed)
    }

    /// For HTTP/1, which has one request at a time.
    pub fn begin_request(&self, has_body: bool) {
        *self.close.lock() = if has_body { Close::Undecided(None) } else { Close::Reset };
    }

    pub fn let_finish(&self) {
        let mut close = self.close.lock();
        if let Close::Undecided(held) = &*close {
            held.iter().for_each(|socket| _ = socket.set_linger(None));
            *close = Close::Graceful;
        }
    }

    pub fn end_request(&self) {
        let mut close = self.close.lock();
        if matches!(*close, Close::Undecided(_)) {
            *close = Close::Reset;
        }
    }

    /// Whether the socket has yet to take some of an accepted request.
    pub fn owes_bytes(&self) -> bool {
        self.is_blocked.load(Relaxed) && matches!(*self.close.lock(), Close::Graceful)
    }

    /// No further call is to begin on it.
    pub fn retire(&self) {
        self.is_retired.store(true, Relaxed);
    }

    pub fn is_fit(&self) -> bool {
        !self.is_retired.load(Relaxed) && !self.is_blown()
    }
}

impl Armed {
    /// For a write that has been answered, or is certain to go no further.
    pub fn disarm(mut self) {
        self.grace = None;
    }
}

impl Drop for Armed {
    fn drop(&mut self) {
        let (mut deadlines, now) = (self.fuse.deadlines.lock(), Instant::now());
        // A deadline that has passed stays, since the write's bytes may still be waiting in a buffer.
        if let Some(index) = deadlines.iter().position(|deadline| *deadline == self.deadline && now <= self.deadline) {
            deadlines.swap_remove(index);
            // hyper keeps an abandoned HTTP/2 request until a stream is free for it.
            deadlines.extend(self.grace.map(|grace| now + grace));
        }
        self.fuse.is_armed.store(!deadlines.is_empty(), Relaxed);
        self.grace.inspect(|_| self.fuse.retire());
    }
}

/// A socket that takes no more bytes once its fuse has blown, and sends none once it is closed, unless that is graceful.
pub(super) struct Fused {
    socket: TcpStream,
    fuse: Arc<Fuse>,
    timeout_ms: u64,
}

impl Fused {
    pub fn new(socket: TcpStream, fuse: Arc<Fuse>) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        // Otherwise the kernel goes on trying for minutes to send what is left, even after this process is killed.
        socket.set_zero_linger()?;
        Ok(Self { socket, fuse, timeout_ms: 0 })
    }

    /// Has the kernel give up on bytes that stay unacknowledged for a write's whole timeout, even if this process is frozen.
    fn limit_resending(&mut self) -> io::Result<()> {
        let timeout_ms = self.fuse.timeout_ms.load(Relaxed);
        if std::mem::replace(&mut self.timeout_ms, timeout_ms) != timeout_ms {
            #[cfg(target_os = "linux")]
            SockRef::from(&self.socket).set_tcp_user_timeout(Some(Duration::from_millis(timeout_ms)))?;
        }
        Ok(())
    }
}

impl Drop for Fused {
    fn drop(&mut self) {
        if matches!(*self.fuse.close.lock(), Close::Graceful) {
            let _ = SockRef::from(&self.socket).set_linger(None);
        }
    }
}

impl AsyncRead for Fused {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(task, buffer).map_ok(|()| _ = self.fuse.reads.fetch_add(1, Relaxed))
    }
}

impl AsyncWrite for Fused {
    fn poll_write(self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(task, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.limit_resending()?;
        if self.fuse.is_blown() {
            return Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, "a write was held up past its deadline")));
        }
        let sent = crate::poll_send(&mut self.socket, task, slices);
        let is_whole =
            matches!(sent, Poll::Ready(Ok(count)) if count == slices.iter().map(|slice| slice.len()).sum::<usize>());
        if !is_whole {
            self.fuse.is_blocked.store(true, Relaxed);
        }
        sent
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper and rustls flush only when they have nothing left.
        self.fuse.is_blocked.store(false, Relaxed);
        Pin::new(&mut self.socket).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Close::Undecided(held) = &mut *self.fuse.close.lock() {
            *held = SockRef::from(&self.socket).try_clone().ok();
        }
        Pin::new(&mut self.socket).poll_shutdown(task)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    async fn socket() -> (Fused, TcpListener) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let socket = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        (Fused::new(socket, Arc::default()).unwrap(), listener)
    }

    #[tokio::test]
    async fn nothing_is_written_after_a_freeze_past_a_deadline() {
        let (mut socket, listener) = socket().await;
        let patient = socket.fuse.arm(HOUR, HOUR, HOUR);
        socket.write_all(b"in time").await.unwrap();
        let frozen = socket.fuse.arm(Duration::ZERO, HOUR, HOUR);
        std::thread::sleep(SLACK + Duration::from_millis(1));
        assert!(socket.write_all(b"too late").await.is_err());
        [frozen, patient].into_iter().for_each(Armed::disarm);
        assert!(socket.write_all(b"left in a buffer").await.is_err());
        socket.shutdown().await.unwrap();
        let mut arrived = Vec::new();
        listener.accept().await.unwrap().0.read_to_end(&mut arrived).await.unwrap();
        assert_eq!(arrived, b"in time");
    }

    #[tokio::test]
    async fn an_abandoned_write_retires_its_connection_and_blows_it_within_the_settle_time() {
        let (mut socket, _listener) = socket().await;
        socket.fuse.arm(HOUR, HOUR, Duration::ZERO).disarm();
        assert!(socket.fuse.is_fit());
        drop(socket.fuse.arm(HOUR, HOUR, HOUR));
        assert!(!socket.fuse.is_fit() && socket.write_all(b"another call's").await.is_ok());
        drop(socket.fuse.arm(HOUR, HOUR, Duration::ZERO));
        std::thread::sleep(Duration::from_millis(1));
        assert!(socket.write_all(b"its own, at last").await.is_err());
    }
}

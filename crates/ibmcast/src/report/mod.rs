//! Telling the administrator, from a thread of its own: neither looking up a sender nor a blocked
//! log ever delays a packet.

mod change;
mod log;
mod sender;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime};

use ibmcast_core::Notice;
use ibmcast_core::status::Sender;
use tokio::sync::broadcast;

pub use change::Change;
use log::{Line, PacedLog};
pub(crate) use log::{LogOptions, start_logging};
use sender::Finder;
pub(crate) use sender::{Attribution, cgroup_of};

const LOW_PRIORITY: i32 = 10;
/// How long the end waits for the log, whose reader may be stuck.
const LAST_LINES: Duration = Duration::from_secs(2);
const BACKLOG: usize = 4096;
const WATCH_BACKLOG: usize = 1024;

enum Message {
    Identify(Arc<Attribution>),
    /// Boxed, since the channel makes room for its whole backlog at the start.
    Notice(Box<Notice>, Option<Arc<Attribution>>, SystemTime),
    Worded(Box<(Notice, Change)>),
    Text(tracing::Level, String),
}

#[derive(Debug)]
pub(crate) struct Reporter {
    messages: mpsc::SyncSender<Message>,
    overflowed: Arc<AtomicU64>,
    /// Boxed for the same reason as a notice.
    changes: broadcast::Sender<Box<Change>>,
    /// Hears from the thread when it has written everything.
    finished: mpsc::Receiver<()>,
}

impl Reporter {
    pub(crate) fn start() -> std::io::Result<Self> {
        let (messages, inbox) = mpsc::sync_channel(BACKLOG);
        let (changes, _) = broadcast::channel(WATCH_BACKLOG);
        let overflowed = Arc::new(AtomicU64::new(0));
        let (watchers, lost) = (changes.clone(), Arc::clone(&overflowed));
        let (finish, finished) = mpsc::channel();
        std::thread::Builder::new().name("reporter".into()).spawn(move || {
            work(&inbox, &watchers, &lost);
            let _ = finish.send(());
        })?;
        Ok(Self { messages, overflowed, changes, finished })
    }

    /// Where `watch` gets its changes.
    pub(crate) fn changes(&self) -> broadcast::Sender<Box<Change>> {
        self.changes.clone()
    }

    /// Has a sender looked up while its process may still be there.
    pub(crate) fn identify(&self, attribution: Arc<Attribution>) {
        let _ = self.messages.try_send(Message::Identify(attribution));
    }

    pub(crate) fn notice(&self, notice: Notice, sender: Option<Arc<Attribution>>) {
        self.send(Message::Notice(Box::new(notice), sender, SystemTime::now()));
    }

    /// With who receives the notice's groups, and how many of them if not all.
    pub(crate) fn notice_of_receiver(
        &self,
        notice: Notice,
        whose: Option<(Sender, Option<usize>)>,
    ) {
        let (receiver, share) = whose.unzip();
        let change = Change {
            receiver,
            share: share.flatten(),
            ..Change::new(&notice, None, SystemTime::now())
        };
        self.send(Message::Worded(Box::new((notice, change))));
    }

    pub(crate) fn info(&self, text: impl ToString) {
        self.send(Message::Text(tracing::Level::INFO, text.to_string()));
    }

    pub(crate) fn warn(&self, text: impl ToString) {
        self.send(Message::Text(tracing::Level::WARN, text.to_string()));
    }

    fn send(&self, message: Message) {
        if self.messages.try_send(message).is_err() {
            self.overflowed.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Writes out what is still to be logged, unless the log is blocked.
    pub(crate) fn finish(self) {
        drop(self.messages);
        let _ = self.finished.recv_timeout(LAST_LINES);
    }
}

/// Looking up a socket's owner must not delay a first packet on a processor that both share. Linux
/// sets this for the one thread. The unit forbids it, and raises the packet thread instead.
pub(crate) fn yield_to_packets() {
    let _ = rustix::process::setpriority_process(None, LOW_PRIORITY);
}

fn work(
    inbox: &mpsc::Receiver<Message>,
    watchers: &broadcast::Sender<Box<Change>>,
    overflowed: &AtomicU64,
) {
    yield_to_packets();
    let (mut log, mut finder) = (PacedLog::default(), Finder::default());
    let publish = |change: Change, notice: &Notice| {
        if watchers.receiver_count() > 0 {
            let _ = watchers.send(Box::new(change.clone()));
        }
        Line::change(change, notice)
    };
    loop {
        log.note_lost(overflowed.swap(0, Ordering::Relaxed));
        let message = match log.write_due(Instant::now()) {
            Some(due) => inbox.recv_timeout(due.saturating_duration_since(Instant::now())),
            None => inbox.recv().map_err(RecvTimeoutError::from),
        };
        match message {
            Ok(Message::Identify(attribution)) => finder.identify(&attribution),
            Ok(Message::Text(level, text)) => log.push(Line::Text(level, text)),
            Ok(Message::Notice(notice, sender, time)) => {
                let change = Change::new(&notice, sender.and_then(|sender| sender.known()), time);
                log.push(publish(change, &notice));
            }
            Ok(Message::Worded(worded)) => log.push(publish(worded.1, &worded.0)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return log.flush(),
        }
    }
}

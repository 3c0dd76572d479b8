//! Looking at a port without changing it: sysfs, and questions to the SA that block.

use std::collections::{HashMap, HashSet, VecDeque};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ibmcast_proto::{Rate, Reply, Request};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::sysfs::attribute;
use crate::{PortDetails, PortName, SaClient};

/// Questions that are out at one time.
const WINDOW: usize = 32;
const ASK_AGAIN_AFTER: Duration = Duration::from_millis(750);

impl PortName {
    /// The adapter's name and the port's number.
    pub fn parts(&self) -> (&str, u8) {
        (&self.adapter, self.number)
    }

    fn attribute(&self, name: &str) -> Option<String> {
        let adapter = Path::new("/sys/class/infiniband").join(&self.adapter);
        attribute(&adapter.join(format!("ports/{}", self.number)), name)
    }

    /// The port's state as the kernel words it, such as `4: ACTIVE`.
    pub fn state(&self) -> String {
        self.attribute("state").unwrap_or_default()
    }

    /// The link's rate, from text such as `40 Gb/sec (4X QDR)`.
    pub fn rate(&self) -> Option<Rate> {
        self.attribute("rate")?.split('(').next()?.parse().ok()
    }

    /// One of the port's counters. A virtual function has none.
    pub fn counter(&self, name: &str) -> Option<u64> {
        self.attribute(&format!("counters/{name}"))?.parse().ok()
    }

    /// The device files that every user's RDMA programs must be able to open.
    pub fn shared_device_files(&self) -> Vec<PathBuf> {
        let verbs = self.device_name("infiniband_verbs", "uverbs");
        verbs
            .into_iter()
            .chain(["rdma_cm".into()])
            .map(|name| Path::new("/dev/infiniband").join(name))
            .collect()
    }
}

impl SaClient {
    /// Asks until everything is answered or `patience` is spent, and returns the answers.
    pub fn ask_all(
        &mut self,
        questions: Vec<Request>,
        port: &PortDetails,
        patience: Duration,
    ) -> HashMap<Request, Reply> {
        let deadline = Instant::now() + patience;
        let mut seen = HashSet::new();
        let mut waiting: VecDeque<_> =
            questions.into_iter().filter(|question| seen.insert(*question)).collect();
        let mut out: VecDeque<(Request, Instant)> = VecDeque::new();
        let mut answers = HashMap::new();
        loop {
            let now = Instant::now();
            while let Some((question, _)) = out.pop_front_if(|(_, overdue)| *overdue <= now) {
                waiting.push_back(question);
            }
            while now < deadline
                && out.len() < WINDOW
                && let Some(question) = waiting.pop_front()
            {
                // One that cannot be sent is one that gets no answer.
                let _ = self.send(question, port);
                out.push_back((question, now + ASK_AGAIN_AFTER));
            }
            let Some(&(_, overdue)) = out.front().filter(|_| now < deadline) else {
                return answers;
            };
            self.wait_for_input(overdue.min(deadline) - now);
            while let Ok(answer) = self.read() {
                if let Some((question, reply)) = answer.filter(
                    |(_, reply)| !matches!(reply, Reply::Refused(status) if status.is_busy()),
                ) {
                    out.retain(|(other, _)| *other != question);
                    waiting.retain(|other| *other != question);
                    answers.insert(question, reply);
                }
            }
        }
    }

    /// An error only ends the wait early.
    fn wait_for_input(&self, limit: Duration) {
        // SAFETY: the descriptor is open as long as `self` is.
        let descriptor = unsafe { BorrowedFd::borrow_raw(self.as_raw_fd()) };
        let _ = poll(
            &mut [PollFd::new(&descriptor, PollFlags::IN)],
            Some(&Timespec::try_from(limit).unwrap_or_default()),
        );
    }
}

//! What a part has to say, until its holder asks.

use std::collections::VecDeque;

/// It takes no memory while it is empty, as nearly all of a node's thousands are.
#[derive(Debug)]
pub(crate) struct Outbox<T>(VecDeque<T>);

impl<T> Default for Outbox<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T> Outbox<T> {
    pub(crate) fn push(&mut self, output: T) {
        self.0.push_back(output);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        let output = self.0.pop_front()?;
        if self.0.is_empty() {
            self.0 = VecDeque::new();
        }
        Some(output)
    }
}

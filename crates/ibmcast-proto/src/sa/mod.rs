//! Management datagrams (MADs) to and from the subnet administrator.

mod reply;
mod request;
mod status;
mod wire;

pub use reply::{GroupRecord, MalformedReply, Reply, transaction_of};
pub use request::Request;
pub use status::SaStatus;
pub use wire::MAD_LEN;

//! Events out and messages in.
//!
//! Each leaves at least once, in order, under an id that never changes. Each that comes in has one effect.

mod delivery;
mod feed;
mod inbox;
pub(crate) mod tables;

pub use self::delivery::{
    AddNatsRelay, AddNotices, AddWebhook, Channel, GetSubscriber, ListSubscribers, PauseSubscriber,
    RemoveSubscriber, ReplayEvents, ResumeSubscriber, RotateWebhookSecret, SUBSCRIBER_LIFECYCLE,
    SkipEvent, Subscriber, SubscriberState,
};
pub(crate) use self::delivery::{has_notices, relay, subscriber_lags};
pub use self::feed::{CloudEvent, Events, MAX_WAIT_SECONDS, ReadEvents};
pub use self::inbox::{
    DiscardMessage, GetMessage, ListMessages, Message, MessageDetail, MessageState, Receipt,
    RetryMessage,
};
pub(crate) use self::inbox::{REPORT_GAPS, drain_inlets, receive};

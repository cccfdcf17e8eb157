//! What the defaults, and the options made for bad weather, achieve in storms.

mod hedging;
mod known_failures;
mod published;
mod real_time;
mod reasons;
mod support;
mod targets;
mod throttling;
mod variations;

//! `WAVELOG_LOG`, which shows decisions, and `--timings`, which shows where the time went.

use std::collections::BTreeMap;
use std::fmt::{Debug, Write};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tracing::field::Field;
use tracing::span::{Attributes, Id};
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

use super::{Failure, Result};

/// For each kind of span, such as `pass merge`, how many there were and how long they took.
#[derive(Clone, Default)]
pub struct Timings(Arc<Mutex<BTreeMap<String, (u32, Duration)>>>);

struct Started(String, Instant);

/// Starts whichever of the two was asked for.
pub fn start(wants_timings: bool) -> Result<Option<Timings>> {
    let filter = std::env::var("WAVELOG_LOG").unwrap_or_default();
    let log = match filter.parse::<Targets>() {
        _ if filter.is_empty() => None,
        Ok(short) => {
            let modules = short.iter().map(|(module, level)| (format!("wavelog::{module}"), level));
            let rest = short.default_level().map(|level| ("wavelog".to_owned(), level));
            let layer =
                tracing_subscriber::fmt::layer().without_time().with_writer(std::io::stderr);
            Some(layer.with_filter(Targets::from_iter(modules.chain(rest))))
        }
        Err(error) => return Err(Failure::message(format!("cannot read WAVELOG_LOG: {error}"))),
    };
    let timings = wants_timings.then(Timings::default);
    if log.is_some() || wants_timings {
        let coarse = Targets::new().with_target("wavelog", Level::INFO);
        let timed = timings.clone().map(|layer| layer.with_filter(coarse));
        tracing_subscriber::registry().with(log).with(timed).init();
    }
    Ok(timings)
}

impl Timings {
    /// The longest first. Spans overlap on several threads, so they may add up to more than `all`.
    pub fn table(&self, all: Duration) -> String {
        let mut rows =
            Vec::from_iter(self.0.lock().unwrap_or_else(PoisonError::into_inner).clone());
        rows.sort_by_key(|(_, (_, time))| std::cmp::Reverse(*time));
        let line = |(name, (count, time)): (String, (u32, Duration))| {
            format!("{:8.3} s {count:5}  {name}\n", time.as_secs_f64())
        };
        rows.into_iter().chain([("in all".to_owned(), (1, all))]).map(line).collect()
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Timings {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        let mut label = attributes.metadata().name().to_owned();
        attributes.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "name" {
                _ = write!(label, " {}", format!("{value:?}").trim_matches('"'));
            }
        });
        if let Some(span) = context.span(id) {
            span.extensions_mut().insert(Started(label, Instant::now()));
        }
    }

    fn on_close(&self, id: Id, context: Context<S>) {
        let started = context.span(&id).and_then(|span| span.extensions_mut().remove());
        if let Some(Started(label, start)) = started {
            let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let (count, time) = all.entry(label).or_default();
            (*count, *time) = (*count + 1, *time + start.elapsed());
        }
    }
}

//! Keyword arguments as the engine's settings. Each error names its option.

use std::str::FromStr;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use crawlcache::{Control, Effort, Filter, Role, Settings, Ttl, UpstreamProxy, UrlPattern};
use crawlcache_core::units::{parse_duration, parse_size};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyString};

use crate::errors::wrong;
use crate::{convert, sender, store_if};

/// One option and its value.
pub(crate) struct Given<'py> {
    pub(crate) name: String,
    pub(crate) value: Bound<'py, PyAny>,
}

/// The options that are not `None`.
pub(crate) fn given<'py>(options: &Bound<'py, PyDict>) -> impl Iterator<Item = Given<'py>> {
    let set = options.iter().filter(|(_, value)| !value.is_none());
    set.map(|(name, value)| Given { name: name.to_string(), value })
}

impl<'py> Given<'py> {
    pub(crate) fn unknown(&self) -> PyErr {
        wrong(&self.name, "there is no such option")
    }

    pub(crate) fn take<T: FromPyObjectOwned<'py>>(&self, kind: &str) -> PyResult<T> {
        let shown = || self.value.repr().map_or_default(|text| text.to_string());
        self.value.extract().map_err(|_| wrong(&self.name, format!("it must be {kind}, not {}", shown())))
    }

    pub(crate) fn text(&self) -> PyResult<String> {
        self.take("a string")
    }

    pub(crate) fn switch(&self) -> PyResult<bool> {
        self.take("True or False")
    }

    pub(crate) fn check<T>(&self, parsed: Result<T, crawlcache::Invalid>) -> PyResult<T> {
        parsed.map_err(|error| wrong(&self.name, error))
    }

    fn parsed<T: FromStr<Err = crawlcache::Invalid>>(&self) -> PyResult<T> {
        self.check(self.text()?.parse())
    }

    /// One value, or a collection of them.
    pub(crate) fn each<T>(&self, read: impl Fn(&Self) -> PyResult<T>) -> PyResult<Vec<T>> {
        match self.value.try_iter() {
            Ok(values) if !self.value.is_instance_of::<PyString>() => {
                values.map(|value| read(&Self { name: self.name.clone(), value: value? })).collect()
            }
            _ => Ok(vec![read(self)?]),
        }
    }

    /// Numbers and `timedelta`s are spelled out, so that the engine's parsers judge them all.
    fn spelled(&self, kind: &str) -> PyResult<String> {
        if let Ok(duration) = self.value.call_method0("total_seconds") {
            Ok(duration.to_string())
        } else if self.value.is_instance_of::<PyString>() {
            self.text()
        } else if self.value.is_instance_of::<PyBool>() {
            Err(wrong(&self.name, format!("it must be {kind}, not a bool")))
        } else {
            self.take::<f64>(kind)
                .map(|number| if number == f64::INFINITY { "forever".into() } else { number.to_string() })
        }
    }

    pub(crate) fn duration(&self) -> PyResult<Duration> {
        self.check(parse_duration(&self.spelled("seconds, a timedelta or text such as '7d'")?))
    }

    pub(crate) fn ttl(&self) -> PyResult<Ttl> {
        self.check(self.spelled("seconds, a timedelta or text such as '7d'")?.parse())
    }

    /// A URL, or a URL and the headers for the proxy itself.
    fn proxy(&self) -> PyResult<UpstreamProxy> {
        match self.value.extract::<(String, Bound<'_, PyAny>)>() {
            Ok((url, headers)) => Ok(UpstreamProxy::new(&url).with_headers(&convert::headers(&headers)?)),
            Err(_) => Ok(UpstreamProxy::new(&self.text()?)),
        }
    }

    pub(crate) fn size(&self) -> PyResult<u64> {
        self.check(parse_size(&self.spelled("bytes, or text such as '2GB'")?))
    }
}

pub(crate) fn settings(options: &Bound<'_, PyDict>) -> PyResult<Settings> {
    let mut settings = Settings::default();
    let (policy, key) = (&mut settings.policy, &mut settings.key);
    if options.get_item("ttl")?.is_some_and(|ttl| ttl.is_none()) {
        policy.ttl = Ttl::Forever;
    }
    for option in given(options) {
        match option.name.as_str() {
            "mode" => policy.mode = option.parsed()?,
            "ttl" => policy.ttl = option.ttl()?,
            "page_ttl" => settings.page_ttl = Some(option.ttl()?),
            "rules" if option.value.is_instance_of::<PyDict>() => {
                for (pattern, value) in option.value.cast::<PyDict>()? {
                    let effect = Given { name: option.name.clone(), value };
                    let effect = if effect.value.is_none() {
                        "forever".into()
                    } else {
                        effect.spelled("a TTL or 'no-store'")?
                    };
                    policy.rules.push(option.check(format!("{pattern}={effect}").parse())?);
                }
            }
            "rules" => policy.rules = option.each(Given::parsed)?,
            "methods" => policy.methods = option.each(Given::text)?,
            "max_body_size" => policy.max_body = option.size()?,
            "ignore_params" => key.ignore_parameters = option.each(Given::text)?,
            "ignore_headers" => key.ignore_headers = option.each(Given::text)?,
            "ignore_cookies" => key.ignore_cookies = option.each(Given::text)?,
            "secret_params" => key.secret_parameters = option.each(Given::text)?,
            "identity" => key.identity = Some(option.text()?),
            "partition" => key.partition = Some(option.text()?),
            "detect_errors" => policy.detects_errors = option.switch()?,
            "store_if" if option.value.is_callable() => {
                settings.store_if = Some(store_if::calling(option.value.unbind()))
            }
            "store_if" => return Err(wrong("store_if", "it must be a function that takes a reply")),
            "max_size" => settings.max_size = Some(option.size()?),
            "history" => settings.history = option.take("a whole number from 0")?,
            "compression" => {
                settings.effort = if option.switch()? { Effort::Smallest } else { Effort::Balanced }
            }
            "_keeps_errors" => {
                policy.role = if option.switch()? { Role::StorageOfErrorsToo } else { Role::Storage }
            }
            "_replays_logins" => policy.replays_logins = option.switch()?,
            #[cfg(debug_assertions)]
            "_panics_at" => settings.clock = panicking_clock(option.take("a count")?),
            _ => return Err(option.unknown()),
        }
    }
    Ok(settings)
}

/// For tests: a clock that panics at one of its readings, counted from 0.
#[cfg(debug_assertions)]
fn panicking_clock(reading: usize) -> std::sync::Arc<dyn Fn() -> std::time::SystemTime + Send + Sync> {
    let readings = std::sync::atomic::AtomicUsize::new(0);
    std::sync::Arc::new(move || {
        assert_ne!(readings.fetch_add(1, std::sync::atomic::Ordering::Relaxed), reading, "as asked");
        std::time::SystemTime::now()
    })
}

pub(crate) fn control(options: &Bound<'_, PyDict>) -> PyResult<Control> {
    let mut control = Control::default();
    for option in given(options) {
        match option.name.as_str() {
            "bypass" => control.bypass = option.switch()?,
            "refresh" => control.refresh = option.switch()?,
            "retry" => control.retry = option.switch()?,
            // For one request, no copy is young enough for zero.
            "ttl" => control.ttl = Some(option.duration().map(Ttl::For).or_else(|_| option.ttl())?),
            "identity" => control.identity = Some(option.text()?),
            "partition" => control.partition = Some(option.text()?),
            "proxy" => control.proxy = Some(option.proxy()?),
            "_subpartition" => control.subpartition = Some(option.text()?),
            "_sender" => control.sender = Some(sender::describe(&option.value)?),
            "_fingerprint" => control.fingerprint = Some(Bytes::from(option.take::<Vec<u8>>("bytes")?)),
            "_now" => {
                control.now = Duration::try_from_secs_f64(option.take("seconds")?)
                    .ok()
                    .and_then(|time| UNIX_EPOCH.checked_add(time))
            }
            _ => return Err(option.unknown()),
        }
    }
    Ok(control)
}

pub(crate) fn filter(options: &Bound<'_, PyDict>) -> PyResult<Filter> {
    let mut filter = Filter::default();
    for option in given(options) {
        match option.name.as_str() {
            "pattern" => filter.url = Some(option.parsed()?),
            "host" => filter.host = Some(option.check(UrlPattern::for_host(&option.text()?))?),
            "status" => filter.statuses = option.each(|each| each.take("a status, or several"))?,
            "content_type" => filter.content_type = Some(option.text()?),
            "older_than" => filter.older_than = Some(option.duration()?),
            "newer_than" => filter.newer_than = Some(option.duration()?),
            _ => return Err(option.unknown()),
        }
    }
    Ok(filter)
}

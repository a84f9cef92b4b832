//! Pairs a WARC's responses with their requests, which writers put before or after them.

use std::cell::Cell;
use std::collections::VecDeque;
use std::path::Path;

use crawlcache::Error;
use crawlcache_core::{Refusal, Reply};

use super::PROVENANCE;
use super::records::{Record, Records};
use super::revisits::Revisits;
use crate::capture::Capture;
use crate::importer::Importer;
use crate::report::{Fault, Skip, damaged};
use crate::times::time_of_date;

/// A record waits for its partner while no more than this many records, or bytes, wait.
const MOST_WAITING: usize = 256;
const MOST_WAITING_BYTES: usize = 8 << 20;

/// One half of an exchange or both, by the number of the first.
struct Pair {
    number: usize,
    request: Option<Record>,
    response: Option<Record>,
}

impl Pair {
    fn size(&self) -> usize {
        let records = self.request.iter().chain(&self.response);
        let fields = |record: &Record| record.fields.iter().map(|(_, value)| value.len()).sum::<usize>();
        let size = |record: &Record| {
            let message = record.message.iter().flatten();
            fields(record) + message.map(|message| message.size).sum::<usize>()
        };
        records.map(size).sum()
    }

    /// The empty place in this pair, if `record` belongs there.
    fn place_for(&mut self, record: &Record) -> Option<&mut Option<Record>> {
        let (place, other) = match record.is("request") {
            true => (&mut self.request, self.response.as_ref()?),
            false => (&mut self.response, self.request.as_ref()?),
        };
        let names = |one: &Record, other: &Record| {
            one.fields.all("warc-concurrent-to").any(|id| Some(id) == other.fields.get("warc-record-id"))
        };
        let is_partner =
            names(record, other) || names(other, record) || (names_none(record) && names_none(other));
        (place.is_none() && is_partner && record.url() == other.url()).then_some(place)
    }
}

fn names_none(record: &Record) -> bool {
    record.fields.get("warc-concurrent-to").is_none()
}

pub(crate) fn read(path: &Path, importer: &mut Importer<'_>, revisits: &mut Revisits) -> Result<(), Error> {
    let records = match Records::open(path, importer.limit()) {
        Ok(records) => records,
        Err(error) => return importer.take(path.display(), Err(error.into())),
    };
    let place = |number: usize| format!("{}, record {number}", path.display());
    let (has_requests, has_damage) = (Cell::new(false), Cell::new(false));
    let mut hand_over = |Pair { number, request, response }, importer: &mut Importer<'_>| match response {
        None => Ok(()),
        // The request that is lost may have had credentials.
        Some(response)
            if request.is_none() && has_requests.get() && (has_damage.get() || !names_none(&response)) =>
        {
            importer.take(place(number), Err(Skip::UnknownRequest.because("its request record is lost")))
        }
        Some(mut response) => {
            let reply = match response.message.take() {
                Some(Err(fault)) => Err(fault),
                Some(Ok(_)) if response.is("response") && response.is_partial() => {
                    Err(Skip::Refused(Refusal::CutShort).because("the archive holds only part of it"))
                }
                Some(Ok(message)) if response.is("response") => {
                    message.head().map(|head| Reply::new(head, message.body))
                }
                message => revisits.reply(&Record { message, fields: response.fields.clone() })?,
            };
            importer.take(place(number), reply.and_then(|reply| capture(request, &response, reply)))
        }
    };
    let mut waiting: VecDeque<Pair> = VecDeque::new();
    for (number, record) in (1..).zip(records) {
        has_damage.set(has_damage.get() || record.is_err());
        has_requests.set(has_requests.get() || record.as_ref().is_ok_and(|record| record.is("request")));
        match record {
            Err(fault) => importer.take(place(number), Err(fault))?,
            Ok(record) if !record.is_http() || record.is("metadata") => {}
            Ok(record) if record.message.is_none() && !record.is("revisit") => {
                importer.take(place(number), Err(Skip::NotHttp.because("it holds no HTTP reply")))?;
            }
            Ok(record) => match waiting.iter_mut().rev().find_map(|pair| pair.place_for(&record)) {
                Some(place) => *place = Some(record),
                None if record.is("request") => {
                    waiting.push_back(Pair { number, request: Some(record), response: None })
                }
                None => waiting.push_back(Pair { number, request: None, response: Some(record) }),
            },
        }
        while let Some(first) = waiting.front()
            && ((first.request.is_some() && first.response.is_some())
                || waiting.len() > MOST_WAITING
                || (waiting.len() > 1 && waiting.iter().map(Pair::size).sum::<usize>() > MOST_WAITING_BYTES))
        {
            waiting.pop_front().map_or(Ok(()), |pair| hand_over(pair, importer))?;
        }
    }
    waiting.into_iter().try_for_each(|pair| hand_over(pair, importer))
}

fn capture(request: Option<Record>, response: &Record, reply: Reply) -> Result<Capture, Fault> {
    let fields = &response.fields;
    let request = request.and_then(|request| request.message).transpose()?;
    let method = request.as_ref().map_or("GET".into(), |request| request.method());
    let time = time_of_date(fields.text("warc-date").unwrap_or_default())?;
    let mut capture = Capture::new(&method, response.url(), reply, time)?;
    capture.provenance = fields.get(PROVENANCE).map(serde_json::from_slice).transpose().map_err(damaged)?;
    if let Some(request) = request {
        // Our request records show no credentials, so they say nothing without the provenance.
        if request.headers.get("user-agent") != Some(super::write::AGENT.as_bytes()) {
            capture.show_request(request.headers);
        }
        capture.request.body = Some(request.body);
    }
    Ok(capture)
}

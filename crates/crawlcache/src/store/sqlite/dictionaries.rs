//! Compression with a dictionary per site and kind of text, and when to learn one.

use std::sync::Arc;

use crawlcache_core::codec::{self, Decoder, Effort};
use crawlcache_core::{Damage, Digest, Media, Record};
use rusqlite::{Connection, OptionalExtension};

use super::bodies::{self, Kin, Packed};
use super::name_id;
use super::prepared::Prepared;
use super::transactions::{begin, snapshot};
use crate::Error;

/// A family's first dictionary is learned from this many pages.
const FIRST_SAMPLES: usize = 16;
/// It holds about this many of them. That has the template, and hundreds of such sites fit in memory.
const FIRST_PAGES: usize = 4;
const LATER_SAMPLES: usize = 128;
const LATER_PAGES: usize = 48;
/// A site's first pages are not typical of it. So its first dictionary is replaced after this many
/// bodies, and each next one is succeeded after sixteen times as many as the one before.
const FIRST_TERM: i64 = 128;
const RECOMPRESSED_AT_ONCE: usize = 32;

pub(super) struct Dictionaries {
    effort: Effort,
    prepared: Prepared,
}

pub(super) fn kin_of(record: &Record) -> Kin {
    let media = record.head.media_type().media();
    let is_member = media != Media::Binary && (1..=codec::LONG_BODY).contains(&record.body_size);
    // 32 bits save space, and two families that collide merely share a dictionary.
    let family = is_member.then(|| name_id(&[record.layer.name(), record.site(), media.name()]) >> 32);
    Kin { family, public: !record.private }
}

impl Dictionaries {
    pub(super) fn new(effort: Effort) -> Self {
        Self { effort, prepared: Prepared::new(effort) }
    }

    /// The dictionary that a body needs, if any.
    pub(super) fn decoder(
        &self,
        connection: &Connection,
        packed: &Packed,
    ) -> Result<Option<Arc<Decoder>>, Error> {
        packed.dictionary.map(|id| self.prepared.decoder(id, || content(connection, id))).transpose()
    }

    pub(super) fn unpack(&self, connection: &Connection, packed: &Packed) -> Result<Vec<u8>, Error> {
        let decoder = self.decoder(connection, packed)?;
        Ok(codec::decompress(&packed.frame, decoder.as_deref(), packed.size as u64)?)
    }

    /// Whether the stored body with this digest can be read back.
    pub(super) fn is_intact(&self, connection: &Connection, digest: Digest) -> Result<bool, Error> {
        let packed = bodies::load(connection, digest.halves().0);
        match packed.map(|packed| packed.digest == digest && self.unpack(connection, &packed).is_ok()) {
            Err(Error::DamagedEntry(_)) => Ok(false),
            other => other,
        }
    }

    /// Compresses with the family's newest dictionary, if it has a sound one.
    pub(super) fn pack(
        &self,
        connection: &Connection,
        digest: Digest,
        body: &[u8],
        family: Option<i64>,
        media: Media,
    ) -> Result<Packed, Error> {
        let newest = family.map(|family| newest(connection, family)).transpose()?.flatten();
        let Some((family, (id, _))) = family.zip(newest) else {
            return Ok(self.pack_plain(digest, body, media));
        };
        let dictionary = match self.prepared.decoder(id, || content(connection, id)) {
            Err(Error::DamagedEntry(_)) => return Ok(self.pack_plain(digest, body, media)),
            other => other?,
        };
        let frame = match self.prepared.encoder(family, id, dictionary.text()) {
            Some(encoder) => encoder.compress(body),
            None => self.effort.compress_once(body, &dictionary),
        };
        Ok(Packed { digest, size: body.len() as i64, dictionary: Some(id), frame })
    }

    pub(super) fn pack_plain(&self, digest: Digest, body: &[u8], media: Media) -> Packed {
        Packed { digest, size: body.len() as i64, dictionary: None, frame: self.effort.compress(body, media) }
    }

    /// Gives a family its first or next dictionary if one is due, and recompresses the bodies
    /// that were stored without one. `added` are the ids of its newest bodies.
    pub(super) fn tend(&self, connection: &Connection, family: i64, added: &[i64]) -> Result<(), Error> {
        let plain = "SELECT id FROM bodies WHERE family = ? AND dictionary IS NULL";
        let current = newest(connection, family)?;
        let is_sound = |id| self.prepared.decoder(id, || content(&*snapshot(connection)?, id)).is_ok();
        match current.filter(|(id, _)| is_sound(*id)) {
            None => {
                let samples = ids(connection, &format!("{plain} AND public LIMIT {LATER_SAMPLES}"), family)?;
                if samples.len() < FIRST_SAMPLES {
                    return Ok(());
                }
                self.learn(connection, family, &samples, FIRST_PAGES)?;
            }
            Some((id, generation)) => {
                let term = FIRST_TERM << (4 * generation.clamp(0, 8));
                // Ids are hashes, so this counts a long term's bodies a few times, not on every write.
                let is_counted = generation == 0 || added.iter().any(|id| id % (term / 8) == 0);
                let count = "SELECT count(*) FROM bodies WHERE family = ? AND dictionary = ?";
                if is_counted
                    && connection.query_row(count, (family, id), |row| row.get::<_, i64>(0))? >= term
                {
                    let users = format!("SELECT id FROM bodies WHERE family = ? AND dictionary = {id}");
                    let samples =
                        ids(connection, &format!("{users} AND public LIMIT {LATER_SAMPLES}"), family)?;
                    if !samples.is_empty() {
                        self.learn(connection, family, &samples, LATER_PAGES)?;
                        let moved = if generation == 0 { ids(connection, &users, family)? } else { samples };
                        self.recompress(connection, family, &moved)?;
                    }
                }
            }
        }
        self.recompress(connection, family, &ids(connection, plain, family)?)
    }

    /// Learns each family's dictionary anew from the whole site, and recompresses every body.
    pub(super) fn relearn_all(&self, connection: &Connection) -> Result<(), Error> {
        let families =
            "SELECT family FROM bodies WHERE family IS NOT NULL GROUP BY family HAVING sum(public) >= ?";
        for family in ids(connection, families, FIRST_SAMPLES as i64)? {
            let spread = format!(
                "SELECT id FROM bodies WHERE family = ? AND public ORDER BY id LIMIT {LATER_SAMPLES}"
            );
            self.learn(connection, family, &ids(connection, &spread, family)?, LATER_PAGES)?;
            self.recompress(
                connection,
                family,
                &ids(connection, "SELECT id FROM bodies WHERE family = ?", family)?,
            )?;
            self.prepared.retire(family);
        }
        Ok(())
    }

    /// By default the dictionary is about `length` pages long.
    fn learn(
        &self,
        connection: &Connection,
        family: i64,
        samples: &[i64],
        length: usize,
    ) -> Result<(), Error> {
        let mut pages = Vec::new();
        let mut total = 0;
        for id in samples {
            if total < 2 * self.effort.dictionary_size() {
                pages.extend(
                    self.read(connection, *id)?.map(|(_, page)| page).inspect(|page| total += page.len()),
                );
            }
        }
        if pages.is_empty() {
            return Ok(());
        }
        let wanted = match self.effort {
            Effort::Balanced => total / pages.len() * length + 1,
            Effort::Smallest => usize::MAX,
        };
        let dictionary = codec::learn_dictionary(&pages, wanted.min(self.effort.dictionary_size()));
        let packed = self.pack_plain(
            Digest::of_fields([&family.to_le_bytes()[..], &dictionary]),
            &dictionary,
            Media::Html,
        );
        let id = packed.digest.halves().0;
        let transaction = begin(connection)?;
        bodies::save(&transaction, &packed, Kin::default())?;
        let generation =
            newest(&transaction, family)?.map_or(0, |(_, generation)| generation.saturating_add(1));
        if transaction.execute("DELETE FROM dictionaries WHERE id = ?", [id])? == 0 {
            bodies::retain(&transaction, id)?;
        }
        transaction.execute("INSERT INTO dictionaries VALUES (?, ?, ?)", (id, family, generation))?;
        Ok(transaction.commit()?)
    }

    /// Compresses outside the transactions, so that other writers are not kept waiting.
    fn recompress(&self, connection: &Connection, family: i64, ids: &[i64]) -> Result<(), Error> {
        for chunk in ids.chunks(RECOMPRESSED_AT_ONCE) {
            let mut repacked = Vec::new();
            for id in chunk {
                if let Some((digest, body)) = self.read(connection, *id)? {
                    repacked.push(self.pack(
                        &*snapshot(connection)?,
                        digest,
                        &body,
                        Some(family),
                        Media::Html,
                    )?);
                }
            }
            let transaction = begin(connection)?;
            for packed in repacked {
                let mut select = transaction.prepare_cached("SELECT public FROM bodies WHERE id = ?")?;
                let public = select.query_row([packed.digest.halves().0], |row| row.get(0)).optional()?;
                if let Some(public) = public.filter(|_| is_usable(&transaction, &packed)) {
                    bodies::save(&transaction, &packed, Kin { family: Some(family), public })?;
                }
            }
            transaction.commit()?;
        }
        Ok(())
    }

    /// A body, unless it is damaged or gone.
    fn read(&self, connection: &Connection, id: i64) -> Result<Option<(Digest, Vec<u8>)>, Error> {
        let view = snapshot(connection)?;
        match bodies::load(&view, id).and_then(|packed| Ok((packed.digest, self.unpack(&view, &packed)?))) {
            Err(Error::DamagedEntry(_)) => Ok(None),
            other => other.map(Some),
        }
    }
}

/// Whether the dictionary that a body was packed with is still there; another process may have
/// removed it meanwhile.
pub(super) fn is_usable(connection: &Connection, packed: &Packed) -> bool {
    let exists = |id| connection.prepare_cached("SELECT 1 FROM dictionaries WHERE id = ?")?.exists([id]);
    packed.dictionary.is_none_or(|id| exists(id).unwrap_or(false))
}

fn content(connection: &Connection, id: i64) -> Result<Vec<u8>, Error> {
    let packed = bodies::load(connection, id)?;
    if packed.dictionary.is_some() {
        return Err(Damage::Malformed.into());
    }
    Ok(codec::decompress(&packed.frame, None, packed.size as u64)?)
}

/// The id and generation of a family's newest dictionary.
fn newest(connection: &Connection, family: i64) -> rusqlite::Result<Option<(i64, i64)>> {
    let query = "SELECT id, generation FROM dictionaries WHERE family = ? ORDER BY generation DESC LIMIT 1";
    connection.prepare_cached(query)?.query_row([family], |row| row.try_into()).optional()
}

fn ids(connection: &Connection, query: &str, parameter: i64) -> rusqlite::Result<Vec<i64>> {
    connection.prepare_cached(query)?.query_map([parameter], |row| row.get(0))?.collect()
}

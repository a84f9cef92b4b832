use crawlcache_extract::learn::{Evidence, Example, Trust};
use crawlcache_extract::{InputError, Page, Schema, SelectorSet};
use crawlcache_html::Limits;
use serde_json::{Value, json};
use url::Url;

pub fn with_page<T>(html: &str, work: impl FnOnce(&Page<'_>) -> T) -> T {
    let url = Url::parse("https://shop.example/books/1").unwrap();
    work(&Page::parse(&url, html, Limits::default()).unwrap())
}

pub struct Learner {
    schema: Schema,
    pub set: SelectorSet,
    pub evidence: Option<Evidence>,
}

impl Learner {
    pub fn new(schema: Value) -> Self {
        Self { schema: schema.to_string().parse().unwrap(), set: SelectorSet::default(), evidence: None }
    }

    /// One field, `it`, with a selector written by hand.
    pub fn written(kind: &str, selector: &str) -> Self {
        let mut learner = Self::new(json!({ "it": kind }));
        learner.set =
            SelectorSet::parse(&json!({ "fields": { "it": selector } }).to_string(), &learner.schema)
                .unwrap();
        learner
    }

    pub fn try_learn(&mut self, html: &str, records: Value) -> Result<(), InputError> {
        let (set, evidence) = with_page(html, |page| {
            let earlier = self.evidence.as_ref().map(|evidence| (&self.set, evidence));
            Example::new(&self.schema, page, &records, Trust::Full)?
                .teach(earlier, xxhash_rust::xxh3::xxh3_64(html.as_bytes()))
        })?;
        (self.set, self.evidence) = (set, Some(evidence));
        Ok(())
    }

    #[track_caller]
    pub fn learn(mut self, html: &str, records: Value) -> Self {
        self.try_learn(html, records).unwrap();
        self
    }

    /// The records, or the refusal as a string.
    pub fn read(&self, html: &str) -> Value {
        with_page(html, |page| {
            self.set
                .read(&self.schema, page, false)
                .map_or_else(|why| json!(why.to_string()), |it| json!(it.records))
        })
    }

    #[track_caller]
    pub fn reads(&self, html: &str, expected: Value) {
        assert_eq!(self.read(html), expected, "{}", json!(self.set));
    }

    #[track_caller]
    pub fn refuses(&self, html: &str, why: &str) {
        let read = self.read(html);
        assert!(read.as_str().is_some_and(|text| text.contains(why)), "{read} by {}", json!(self.set));
    }
}

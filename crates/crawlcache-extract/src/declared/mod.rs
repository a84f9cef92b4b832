//! Records with no example, from what a page says that it holds: JSON-LD, microdata, RDFa, Open Graph, and
//! the data that frameworks embed.

mod items;
mod shown;

use crawlcache_html::Tag;
use serde_json::Value;

pub(crate) use self::items::{OF_THE_SITE, data_attribute, may_have_data};
use self::items::{in_frameworks, in_standards, is_a};
use self::shown::Shown;
use crate::apply::{
    Field, Kind, Page, Reading, Record, Refusal, Schema, Spelling, UNCLEAR, fold, is_there, items, json_text,
    nest, note_unclear, shown,
};

/// What people call a field, folded, and what schema.org and shops do.
const SYNONYMS: [(&str, &str); 11] = [
    ("title name headline productname", "name headline title"),
    ("price currentprice saleprice", "price lowprice"),
    ("currency", "pricecurrency currency currencycode"),
    ("instock available availability stock isavailable", "availability instock available isavailable"),
    ("gtin ean upc barcode", "gtin gtin13 gtin12 gtin14 gtin8 ean barcode"),
    ("rating stars", "ratingvalue rating"),
    ("reviews reviewcount reviewscount", "reviewcount ratingcount"),
    ("date published publishedat publicationdate", "datepublished dateposted"),
    ("imageurl images photo", "image images"),
    ("colour", "color"),
    ("variants variations sizes", "hasvariant variants offers"),
];
/// The members whose own members describe the item too.
const PARTS: [&str; 5] = ["offers", "priceSpecification", "aggregateRating", "itemOffered", "address"];

/// Why a page's data gives no records.
pub(crate) enum Undeclared {
    /// It has none for this schema.
    NoData,
    Refused(Refusal),
}

/// The values that an item has for a field.
fn members<'v>(item: &'v Value, field: &Field) -> Vec<&'v Value> {
    let name = fold(&field.name);
    let synonyms = SYNONYMS.iter().find(|(names, _)| names.split(' ').any(|it| it == name));
    let own = |key: &str| -> Vec<&Value> {
        let matching = item
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(each, _)| !each.starts_with('@') && fold(each) == key);
        matching.flat_map(|(_, value)| items(value)).filter(|it| is_there(it) && *it != "").collect()
    };
    let is_range = own("highprice").iter().any(|high| !own("lowprice").contains(high));
    let keys = [&*name].into_iter().chain(synonyms.into_iter().flat_map(|(_, keys)| keys.split(' ')));
    let found = keys.filter(|key| *key != "lowprice" || !is_range).map(own).find(|found| !found.is_empty());
    found.unwrap_or_else(|| {
        // A price with a type is a list price, or one that is struck out.
        let is_current =
            |part: &&Value| part.get("priceType").is_none_or(|it| it.to_string().contains("SalePrice"));
        let parts =
            PARTS.iter().chain(field.is_money().then_some(&"hasVariant")).filter(|_| !is_title(field));
        parts
            .flat_map(|key| items(&item[key]))
            .filter(|it| it.is_object())
            .filter(is_current)
            .flat_map(|part| members(part, field))
            .collect()
    })
}

/// Reads a page's data, and holds it to what the page shows.
struct Reader<'p> {
    page: &'p Page<'p>,
    shown: Shown<'p>,
    headings: Vec<String>,
}

impl<'p> Reader<'p> {
    fn new(page: &'p Page<'p>) -> Self {
        let headings = page.document().tagged(Tag::of("h1"), page.whole().ids(false)).map(|it| it.text());
        Self {
            page,
            shown: Shown::of(page),
            headings: headings.filter(|it| !it.is_empty()).take(5).collect(),
        }
    }

    /// Whether the page's heading or title has the item's name, or the other way round.
    fn is_subject(&self, item: &Value) -> bool {
        let title = self.page.document().tagged(Tag::of("title"), self.page.whole().ids(false)).next();
        let titles: Vec<String> =
            self.headings.iter().cloned().chain(title.map(|it| it.text())).map(|it| fold(&it)).collect();
        let names = ["name", "headline"].iter().flat_map(|key| items(&item[key])).filter_map(json_text);
        names
            .map(|name| fold(&name))
            .any(|name| !name.is_empty() && titles.iter().any(|title| title.contains(&name)))
    }

    /// What describes the page's one subject, in any format; or else the items of its list.
    fn subject(&self, standards: [Vec<Value>; 4], schema: &[Field]) -> (Vec<Value>, Vec<Value>) {
        let (mut subject, mut list) = (Vec::new(), Vec::new());
        for mut all in standards {
            // The shop itself has a name too.
            let share = |item: &Value| schema.iter().filter(|field| !members(item, field).is_empty()).count();
            let offers: Vec<Value> =
                all.extract_if(.., |item| is_a(item, "Offer") || is_a(item, "AggregateOffer")).collect();
            let most = all.iter().map(share).max().unwrap_or(0);
            all.retain(|item| most > 0 && (share(item) == most || self.is_subject(item)));
            all.dedup();
            let is_exact = |item: &Value| {
                items(&item["name"])
                    .iter()
                    .filter_map(json_text)
                    .any(|name| self.headings.iter().any(|it| fold(it) == fold(&name)))
            };
            match () {
                () if all.iter().any(is_exact) => subject.extend(all.into_iter().filter(is_exact)),
                () if all.len() <= 1 => subject.extend(all),
                () if all.iter().any(|it| self.is_subject(it)) => {
                    subject.extend(all.into_iter().filter(|it| self.is_subject(it)))
                }
                () => list = if list.is_empty() { all } else { list },
            }
            subject.extend(
                offers
                    .first()
                    .filter(|_| offers.len() == 1)
                    .map(|offer| serde_json::json!({ "offers": offer })),
            );
        }
        (subject, list)
    }

    fn typed(&self, field: &Field, value: &Value) -> Vec<Value> {
        if value.is_object() {
            let keys: &[&str] = match field.kind {
                Kind::String => &["name", "@value"],
                Kind::Url => &["url", "contentUrl", "@id", "src"],
                _ => &["value", "amount", "current", "@value", "@id"],
            };
            let inner = keys.iter().find_map(|key| value.get(key)).map(items).unwrap_or_default();
            return inner.iter().flat_map(|it| self.typed(field, it)).collect();
        }
        let Some(text) = json_text(value) else { return Vec::new() };
        match field.kind {
            // Sites write `1.299` for a thousand, whatever the standard says, so the page decides.
            Kind::Number | Kind::Integer if value.is_string() => field.kind.readings(&text, self.page),
            Kind::String if text.contains("schema.org/") => {
                text.rsplit('/').next().map(Value::from).into_iter().collect()
            }
            kind => {
                kind.read(&text, Some(Spelling::DecimalPoint), self.page).ok().flatten().into_iter().collect()
            }
        }
    }

    /// The one value that `sources` give and the page bears out. A variant's need not be shown, as only one is.
    fn value(&self, field: &Field, sources: &[Value], must_be_shown: bool) -> Result<Option<Value>, String> {
        let of_source = |item: &Value| -> Vec<Value> {
            members(item, field).into_iter().flat_map(|it| self.typed(field, it)).collect()
        };
        let mut by_source = sources.iter().map(of_source).filter(|values| !values.is_empty());
        if field.is_list {
            return Ok(by_source.next().map(Value::from));
        }
        let mut values: Vec<Value> = Vec::new();
        for value in by_source.flatten() {
            // Shops declare a price of nothing for what has none.
            values.extend((!values.contains(&value) && !(field.is_money() && value == 0.0)).then_some(value));
        }
        let Some(first) = values.first().cloned() else { return Ok(None) };
        let is_shown = |value: &Value| match (field.kind, value) {
            _ if !must_be_shown => true,
            _ if field.is_money() => self.shown.has_amount(value) || !self.shown.has_amounts,
            (Kind::Number | Kind::Integer, _) => self.shown.has_number(field.kind, value),
            (_, Value::Bool(value)) => !field.is_stock() || !self.shown.denies_stock(*value),
            (_, Value::String(text)) if is_title(field) => self.shown.has_text(text),
            _ => true,
        };
        if is_title(field) && must_be_shown {
            // A name often has the shop's after it, or is cut short.
            let is_heading = |heading: &&String| {
                let (heading, names) = (fold(heading), values.iter().filter_map(Value::as_str).map(fold));
                !heading.is_empty() && { names }.any(|name| {
                    !name.is_empty() && (name.starts_with(&heading) || heading.starts_with(&name))
                })
            };
            if let Some(heading) =
                self.headings.iter().find(is_heading).filter(|_| !values.iter().any(is_shown))
            {
                return Ok(Some(heading.clone().into()));
            }
        }
        values.retain(is_shown);
        match &values[..] {
            [] => Err(format!("the page's data has {}, which the page does not show", shown(&first))),
            [one, other, ..] if !matches!(field.kind, Kind::String | Kind::Url) => {
                Err(format!("the page's data has both {} and {}", shown(one), shown(other)))
            }
            [one, ..] => Ok(Some(one.clone())),
        }
    }

    fn record(&self, schema: &Schema, sources: &[Value], must_be_shown: bool) -> Result<Record, Refusal> {
        let mut record: Record = schema.fields().iter().map(|it| (it.name.clone(), it.missing())).collect();
        for (index, field) in schema.fields().iter().enumerate() {
            let value = match &field.nested {
                Some(nested) => {
                    let children = sources.iter().map(|item| members(item, field)).find(|it| !it.is_empty());
                    let read = |child: &Value| self.record(nested, std::slice::from_ref(child), false);
                    let children: Result<Vec<_>, _> = children.into_iter().flatten().map(read).collect();
                    let is_price = |child: &Record, own: &Field| {
                        own.is_money() && self.shown.has_amount(&child[&own.name])
                    };
                    match children {
                        Ok(all)
                            if self.shown.has_amounts
                                && !all.is_empty()
                                && nested.fields().iter().any(Field::is_money)
                                && !all
                                    .iter()
                                    .any(|child| nested.fields().iter().any(|own| is_price(child, own))) =>
                        {
                            Err("the page shows none of the prices in its data".to_owned())
                        }
                        Ok(all) => Ok(nest(field, all, &mut record)),
                        Err(refusal) => Err(refusal.to_string()),
                    }
                }
                None => self.value(field, sources, must_be_shown),
            };
            match value {
                Ok(Some(value)) => record[index] = value,
                // That its data lacks a value does not mean that the page does.
                Ok(None) if field.is_optional => {
                    note_unclear(&mut record, &field.name, "the page's data does not give it")
                }
                Ok(None) => return Err(Refusal::Missing(field.name.clone())),
                Err(why) if field.is_optional => note_unclear(&mut record, &field.name, why),
                Err(why) => return Err(Refusal::Unclear(field.name.clone(), why)),
            }
        }
        let has_values = record.iter().any(|(name, value)| name != UNCLEAR && is_there(value));
        if has_values { Ok(record) } else { Err(Refusal::NoRecords) }
    }
}

/// The records that a page declares.
pub(crate) fn read(schema: &Schema, page: &Page<'_>) -> Result<Reading, Undeclared> {
    let reader = Reader::new(page);
    let (mut subject, list) = reader.subject(in_standards(page), schema.fields());
    let reading = |records, is_list| Reading { records, doubt: None, is_list };
    if !list.is_empty()
        && !subject
            .iter()
            .any(|it| schema.fields().iter().any(|field| !is_title(field) && !members(it, field).is_empty()))
    {
        let records = list.iter().map(|item| reader.record(schema, std::slice::from_ref(item), true));
        return records
            .collect::<Result<_, _>>()
            .map(|all| reading(all, true))
            .map_err(|_| Undeclared::NoData);
    }
    // A framework's keys mean what it likes, so they only fill gaps.
    let has = |subject: &[Value], field: &Field| subject.iter().any(|item| !members(item, field).is_empty());
    let gaps: Vec<&Field> = schema.fields().iter().filter(|field| !has(&subject, field)).collect();
    for item in
        reader.headings.iter().take(usize::from(!gaps.is_empty())).flat_map(|it| in_frameworks(page, it))
    {
        let value = |field: &&Field| {
            let found = members(&item, field).into_iter().cloned();
            // Some count in cents, so a price must be seen.
            let amounts = |it: Value| {
                reader
                    .typed(field, &it)
                    .into_iter()
                    .flat_map(|it| [it.as_f64().map(|it| it / 100.0).into(), it])
            };
            let found: Vec<Value> = if field.is_money() {
                found.flat_map(amounts).filter(|it| reader.shown.has_amount(it)).collect()
            } else {
                found.collect()
            };
            (field.name.clone(), Value::from(found))
        };
        if schema.fields().iter().any(|field| !is_title(field) && !members(&item, field).is_empty()) {
            subject.push(gaps.iter().map(value).collect());
        }
    }
    match reader.record(schema, &subject, true) {
        Ok(record) => Ok(reading(vec![record], false)),
        Err(refusal @ Refusal::Unclear(..)) => Err(Undeclared::Refused(refusal)),
        Err(_) => Err(Undeclared::NoData),
    }
}

/// The value that a page declares for one field, and shows.
pub(crate) fn value(field: &Field, page: &Page<'_>) -> Option<Value> {
    let reader = Reader::new(page);
    let (subject, _) = reader.subject(in_standards(page), std::slice::from_ref(field));
    reader.value(field, &subject, true).ok()?
}

/// Whether the field is what a page's heading says.
pub(crate) fn is_title(field: &Field) -> bool {
    matches!(&*fold(&field.name), "name" | "title" | "headline")
}

//! The things that a page describes for machines, each as a JSON object in schema.org's words.

use crawlcache_html::{Node, Tag, tidy};
use serde_json::{Map, Value, json};

use crate::apply::{Page, fold, items, json_text};

/// More of a page's items are not looked at.
const MOST_ITEMS: usize = 1000;
const DEEPEST: usize = 8;

/// JSON-LD about the site and its parts, which nearly every page has beside that about its subject.
pub(crate) const OF_THE_SITE: &str =
    "@BreadcrumbList @ImageObject @ItemList @Organization @Person @Review @VideoObject @WebPage @WebSite";

pub(crate) fn may_have_data(node: Node<'_>) -> bool {
    node.tag() == Tag::SCRIPT || data_attribute(node).is_some()
}

/// The name of an attribute that looks like JSON.
pub(crate) fn data_attribute(node: Node<'_>) -> Option<String> {
    let is_json = |value: &str| value.starts_with("{\"") || value.starts_with("[{\"");
    node.attributes().find(|(_, value)| is_json(value)).map(|(name, _)| name.into())
}

/// The items in each format: JSON-LD, microdata, RDFa and Open Graph.
pub(super) fn in_standards(page: &Page<'_>) -> [Vec<Value>; 4] {
    let elements = || page.document().nodes(page.whole().ids(false)).filter(|node| node.is_element());
    let is_linked_data = |it: &Node<'_>| {
        it.attribute("type").is_some_and(|it| it.trim().eq_ignore_ascii_case("application/ld+json"))
    };
    let mut found: [Vec<Value>; 4] = Default::default();
    for script in page.document().tagged(Tag::SCRIPT, page.whole().ids(false)).filter(is_linked_data) {
        add_items(page.json(script), &mut found[0]);
    }
    for (syntax, found) in [MICRODATA, RDFA].iter().zip(&mut found[1..]) {
        let is_outermost = |it: &Node<'_>| {
            it.attribute(syntax.scope).is_some()
                && (it.attribute(syntax.property).is_none()
                    || it.lineage().skip(1).all(|it| it.attribute(syntax.scope).is_none()))
        };
        for element in elements().filter(is_outermost).filter(|it| !it.is_among_related()).take(MOST_ITEMS) {
            add_items(&syntax.item(element, 0), found);
        }
    }
    found[3].extend(open_graph(page));
    found
}

/// The last word of a type or property, which may be a URL or have a prefix.
fn local_name(name: &str) -> &str {
    name.trim_end_matches('/').rsplit(['/', ':', '#']).next().unwrap_or(name)
}

pub(super) fn is_a(item: &Value, kind: &str) -> bool {
    items(&item["@type"]).iter().filter_map(Value::as_str).any(|it| local_name(it).eq_ignore_ascii_case(kind))
}

fn add_items(value: &Value, found: &mut Vec<Value>) {
    for item in items(value).iter().filter(|item| item.is_object()) {
        let is_of_site = OF_THE_SITE
            .split(' ')
            .chain([
                "@ListItem",
                "@ItemPage",
                "@CollectionPage",
                "@SiteNavigationElement",
                "@WPHeader",
                "@WPFooter",
                "@WPSideBar",
                "@Breadcrumb",
            ])
            .any(|kind| is_a(item, &kind[1..]));
        if item.get("@type").is_some() && !is_of_site && found.len() < MOST_ITEMS {
            found.push(item.clone());
        } else if !is_a(item, "BreadcrumbList") {
            ["@graph", "mainEntity", "itemListElement", "item"]
                .iter()
                .for_each(|key| add_items(&item[key], found));
        }
    }
}

/// The attributes that start an item, give its type and name a property.
struct Syntax {
    scope: &'static str,
    kind: &'static str,
    property: &'static str,
}

const MICRODATA: Syntax = Syntax { scope: "itemscope", kind: "itemtype", property: "itemprop" };
const RDFA: Syntax = Syntax { scope: "typeof", kind: "typeof", property: "property" };

impl Syntax {
    fn item(&self, element: Node<'_>, depth: usize) -> Value {
        let mut item = Map::new();
        item.extend(
            element.attribute(self.kind).map(|kind| ("@type".to_owned(), kind.split_whitespace().collect())),
        );
        let mut ids = element.id + 1..element.ids().end;
        while let Some(node) = element.document().nodes(ids.clone()).next() {
            let is_item = node.attribute(self.scope).is_some();
            ids.start = if is_item { node.ids().end } else { node.id + 1 };
            let Some(names) =
                node.attribute(self.property).filter(|_| depth < DEEPEST && !node.is_in_struck_out())
            else {
                continue;
            };
            let in_attribute = || {
                let name = match &*node.name() {
                    "a" | "link" | "area" if !names.contains("name") && !names.contains("brand") => "href",
                    "img" | "source" | "video" | "audio" => "src",
                    "time" => "datetime",
                    "data" | "meter" | "input" => "value",
                    _ => "resource",
                };
                node.attribute_in_full("content").or_else(|| node.attribute(name)).map(|it| tidy(&it))
            };
            let value = match is_item {
                true => self.item(node, depth + 1),
                false => in_attribute()
                    .unwrap_or_else(|| crate::apply::amount_text(node, |it| !it.is_struck_out()))
                    .into(),
            };
            for name in names.split_whitespace().take(4) {
                if let Value::Array(all) = item.entry(local_name(name)).or_insert(json!([])) {
                    all.push(value.clone());
                }
            }
        }
        item.into()
    }
}

fn open_graph(page: &Page<'_>) -> Option<Value> {
    let mut item = Map::new();
    for meta in page.document().tagged(Tag::of("meta"), page.whole().ids(false)) {
        let Some(name) = meta.attribute("property").or_else(|| meta.attribute("name")) else { continue };
        let key = match name.split_once(':') {
            Some(("og", "title")) => "name",
            Some(("og", "type")) => "@type",
            Some(("og" | "product", "price:amount" | "sale_price:amount" | "product:price:amount")) => {
                "price"
            }
            Some(("og" | "product", "price:currency")) => "priceCurrency",
            Some(("product", "retailer_item_id")) => "sku",
            Some(("article", "published_time")) => "datePublished",
            Some(("article", "modified_time")) => "dateModified",
            Some(("og" | "product" | "article" | "book", key)) => key,
            _ => continue,
        };
        if let Value::Array(all) = item.entry(key).or_insert(json!([])) {
            all.extend(meta.attribute_in_full("content").map(|it| tidy(&it).into()));
        }
    }
    let item = Value::from(item);
    // Every page of a site has a title; one about something says what.
    (item.get("price").is_some() || (item.get("@type").is_some() && !is_a(&item, "website"))).then_some(item)
}

/// The objects in a framework's data that are named as the page's heading is.
pub(super) fn in_frameworks(page: &Page<'_>, heading: &str) -> Vec<Value> {
    let (mut found, heading) = (Vec::new(), fold(heading));
    let holders =
        page.document().nodes(page.whole().ids(false)).filter(|it| !heading.is_empty() && may_have_data(*it));
    let mut waiting: Vec<&Value> = holders.map(|node| page.json(node)).collect();
    while let Some(value) = waiting.pop().filter(|_| found.len() < MOST_ITEMS) {
        let is_named = |(key, name): (&String, &Value)| {
            let key = fold(key);
            (key.ends_with("name") || key.ends_with("title"))
                && json_text(name).is_some_and(|it| fold(&it) == heading)
        };
        match value {
            Value::Object(object) if object.contains_key("@type") => {}
            Value::Object(object) => {
                if let Some((_, name)) = object.iter().find(|member| is_named(*member)) {
                    found.push(
                        object.clone().into_iter().chain([("name".to_owned(), name.clone())]).collect(),
                    );
                }
                waiting.extend(object.values());
            }
            Value::Array(all) => waiting.extend(all),
            _ => {}
        }
    }
    found
}

//! What is known about each kind of element.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

/// An element's name as a number (FNV-1a of its lower case), so that names compare in one step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tag(pub u64);

impl Tag {
    pub(crate) const EMPTY: Self = Self(0xcbf2_9ce4_8422_2325);
    /// That of a text node.
    pub const TEXT: Self = Self::of("#text");
    /// `<html>`.
    pub const HTML: Self = Self::of("html");
    /// `<head>`.
    pub const HEAD: Self = Self::of("head");
    /// `<body>`.
    pub const BODY: Self = Self::of("body");
    /// `<script>`.
    pub const SCRIPT: Self = Self::of("script");
    pub(super) const TBODY: Self = Self::of("tbody");
    pub(crate) const NOSCRIPT: Self = Self::of("noscript");
    pub(super) const TEMPLATE: Self = Self::of("template");
    pub(super) const SLOT: Self = Self::of("slot");

    /// The tag with this name.
    pub const fn of(name: &str) -> Self {
        let (mut tag, mut at) = (Self::EMPTY, 0);
        while at < name.len() {
            (tag, at) = (tag.then(name.as_bytes()[at]), at + 1);
        }
        tag
    }

    pub(super) const fn then(self, byte: u8) -> Self {
        Self((self.0 ^ byte.to_ascii_lowercase() as u64).wrapping_mul(0x0100_0000_01b3))
    }
}

pub(super) const VOID: u8 = 1;
/// Void in today's HTML, but not to lxml.
pub(super) const NEWLY_VOID: u8 = 1 << 1;
/// Its content is text, whatever it looks like.
pub(super) const NO_MARKUP: u8 = 1 << 2;
/// And has no character references either.
pub(super) const VERBATIM: u8 = 1 << 3;
pub(super) const BLOCK: u8 = 1 << 4;
/// Its content is not shown.
pub(super) const UNSEEN: u8 = 1 << 5;
pub(super) const IN_HEAD: u8 = 1 << 6;
pub(super) const FRAME: u8 = 1 << 7;

const FLAGS: [(u8, &str); 8] = [
    (VOID, "area base basefont br col frame hr img input isindex link meta param"),
    (NEWLY_VOID, "embed keygen source track wbr"),
    (NO_MARKUP, "iframe noembed noframes plaintext script style textarea title xmp"),
    (VERBATIM, "iframe noembed noframes plaintext script style xmp"),
    (
        BLOCK,
        "address article aside blockquote body br caption center dd details dialog div dl dt fieldset \
         figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr html legend li main menu nav ol option p \
         pre section summary table tbody td tfoot th thead tr ul",
    ),
    (UNSEEN, "iframe noembed noframes noscript script style template title"),
    (IN_HEAD, "base link meta script style title"),
    (FRAME, "frame frameset noframes"),
];

/// Open elements, and the start tags that end them, as lxml has it.
const ENDED_BY: &[(&str, &str)] = &[
    ("a", "a fieldset table td th"),
    ("address", "dd dl dt form li ul"),
    ("b i", "center p td th"),
    ("big s small strike tt", "p"),
    ("caption", "col colgroup tbody tfoot thead tr"),
    ("colgroup", "colgroup tbody tfoot thead tr"),
    ("dd", "dt"),
    ("dir menu", "dd dl dt form ul"),
    ("dl", "form li"),
    ("dt", "dd dl"),
    ("font", "center td th"),
    ("form ol", "form"),
    ("h1 h2 h3 h4 h5 h6", "fieldset form li p table"),
    (
        "head",
        "a abbr acronym address b bdo big blockquote body br center cite code dd dfn dir div dl dt em fieldset \
         font form frameset h1 h2 h3 h4 h5 h6 hr i iframe img kbd li listing map menu ol p pre q s samp small \
         span strike strong sub sup table tt u ul var xmp",
    ),
    ("legend", "fieldset"),
    ("li", "li"),
    ("listing pre", "dd dl dt fieldset form li table ul"),
    ("option", "optgroup option"),
    (
        "p",
        "address blockquote body caption center col colgroup dd dir div dl dt fieldset form frameset h1 h2 h3 h4 \
         h5 h6 head hr li listing menu ol p pre table tbody td tfoot th title tr ul xmp",
    ),
    ("span", "td th"),
    ("tbody thead", "tbody tfoot"),
    ("td th", "tbody td tfoot th tr"),
    ("tfoot", "tbody"),
    ("tr", "tbody tfoot tr"),
    ("u", "p td th"),
    ("ul", "address form menu pre"),
];

/// What the standard adds, for end tags that a page may leave out.
const NEWLY_ENDED_BY: &[(&str, &str)] = &[
    ("dd dt", "dd dt"),
    ("head p", "article aside details figure footer header main nav section"),
    ("optgroup", "optgroup"),
    ("rp rt", "rp rt"),
];

/// The standard's "special" elements, which the start of a list item does not reach past.
pub(super) const SPECIAL: u8 = 1;
/// No tag inside it ends an element outside it.
pub(super) const SCOPE: u8 = 1 << 1;
/// Its start ends a paragraph, and its end whatever was left open inside it.
pub(super) const SECTION: u8 = 1 << 2;
pub(super) const HEADING: u8 = 1 << 3;

const CATEGORIES: [(u8, &str); 4] = [
    (SPECIAL | SCOPE, "applet button caption foreignobject html marquee object table td template th"),
    (
        SPECIAL | SECTION,
        "address article aside blockquote center dd details dialog dir div dl dt fieldset figcaption figure \
         footer header hgroup li listing main menu nav ol p pre search section summary ul",
    ),
    (SPECIAL | SECTION | HEADING, "h1 h2 h3 h4 h5 h6"),
    (SPECIAL, "body form noscript select tbody tfoot thead tr"),
];

/// An end tag does not reach past an open element of a higher rank.
const RANKS: [&str; 7] = ["div", "td th", "tr", "tbody tfoot thead", "table", "body head", "html"];

#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    pub(super) flags: u8,
    pub(super) categories: u8,
    pub(super) rank: u8,
    /// A bit for each row of the tables above that has this element on its left.
    pub(super) rows: u32,
    /// A bit for each row that has it on its right.
    pub(super) ends_rows: u32,
}

/// The rows of `ENDED_BY`.
pub(super) const LXML_ROWS: u32 = (1 << ENDED_BY.len()) - 1;

pub(super) static TRAITS: LazyLock<FxHashMap<Tag, Traits>> = LazyLock::new(|| {
    let mut traits = FxHashMap::<Tag, Traits>::default();
    let mut change = |names: &str, change: &dyn Fn(&mut Traits)| {
        names.split(' ').for_each(|name| change(traits.entry(Tag::of(name)).or_default()));
    };
    for (flag, names) in FLAGS {
        change(names, &|traits| traits.flags |= flag);
    }
    for (categories, names) in CATEGORIES {
        change(names, &|traits| traits.categories = categories);
    }
    for (row, (open, starts)) in ENDED_BY.iter().chain(NEWLY_ENDED_BY).enumerate() {
        change(open, &|traits| traits.rows |= 1 << row);
        change(starts, &|traits| traits.ends_rows |= 1 << row);
    }
    for (rank, names) in (1..).zip(RANKS) {
        change(names, &|traits| traits.rank = rank);
    }
    traits
});

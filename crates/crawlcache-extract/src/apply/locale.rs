//! What words mean beside a number, in every language that Unicode's CLDR has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use icu_datetime::provider::names::{DatetimeNamesMonthGregorianV1, DatetimeNamesWeekdayV1, MonthNames};
use icu_decimal::CompactDecimalFormatter;
use icu_decimal::input::Decimal;
use icu_properties::CodePointMapData;
use icu_properties::props::{GeneralCategory, GeneralCategoryGroup};
pub(crate) use icu_provider::prelude::icu_locale_core::subtags::Language;
use icu_provider::prelude::icu_locale_core::subtags::language;
use icu_provider::prelude::*;
use iso_currency::Currency;

pub(super) const ENGLISH: Language = language!("en");
/// What shops write in place of a currency's symbol.
const SPELLED_OUT: [&str; 14] =
    ["euro", "euros", "eur", "lei", "rs", "tl", "руб", "р", "грн", "円", "元", "원", "đ", "zl"];

/// Just the two tables that are needed, of the 19 MB that format dates.
struct Names;

#[allow(unsafe_code, reason = "ICU4X's generated tables")]
const _: () = {
    use icu_datetime_data::*;
    mod icu {
        pub(super) use icu_datetime as datetime;
    }
    make_provider!(Names);
    impl_datetime_names_month_gregorian_v1!(Names, ITER);
    impl_datetime_names_weekday_v1!(Names, ITER);
};

/// Each locale's data, but for the narrow names, which are single letters.
fn every<M: DataMarker>() -> impl Iterator<Item = (DataLocale, DataPayload<M>)>
where
    Names: IterableDataProvider<M>,
{
    let ids = Names.iter_ids().into_iter().flatten().filter(|id| !id.marker_attributes.starts_with('4'));
    ids.filter_map(|id| {
        let response = Names.load(DataRequest { id: id.as_borrowed(), ..Default::default() }).ok()?;
        Some((id.locale, response.payload))
    })
}

/// What a word stands for, in each language that has it.
type Meanings = BTreeSet<(Language, u8)>;

/// In lower case, and without the preposition of `de març` or `d’abril`.
fn bare_name(name: &str) -> Option<String> {
    let words: Vec<&str> = name.split(|each| !is_letter(each)).filter(|word| !word.is_empty()).collect();
    match words[..] {
        _ if name.contains(char::is_numeric) => None,
        [only] | ["de" | "d", only] => Some(only.to_lowercase()),
        _ => None,
    }
}

static MONTHS: LazyLock<BTreeMap<String, Meanings>> = LazyLock::new(|| {
    let mut months = BTreeMap::<String, Meanings>::new();
    for (locale, data) in every::<DatetimeNamesMonthGregorianV1>() {
        let MonthNames::Linear(names) = data.get() else { continue };
        for (number, name) in (1..).zip(names.iter()).filter_map(|(at, it)| Some((at, bare_name(it)?))) {
            months.entry(name).or_default().insert((locale.language, number));
        }
    }
    months
});

static WEEKDAYS: LazyLock<BTreeSet<(Language, String)>> = LazyLock::new(|| {
    let mut days = BTreeSet::new();
    for (locale, data) in every::<DatetimeNamesWeekdayV1>() {
        let words = data.get().names.iter().flat_map(|name| name.split(|each| !is_letter(each)));
        days.extend(words.map(|word| (locale.language, word.to_lowercase())));
    }
    days
});

/// The powers of ten that words such as `tys.`, `Mio.` and `万` stand for, found by formatting numbers.
static MULTIPLIERS: LazyLock<BTreeMap<String, Meanings>> = LazyLock::new(|| {
    let mut locales: Vec<DataLocale> =
        Names::locales().into_iter().filter(|it| it.region.is_none() || it.language == ENGLISH).collect();
    locales.dedup();
    let mut words = BTreeMap::<String, Meanings>::new();
    for locale in locales.into_iter().filter(|it| !it.language.is_unknown()) {
        let preferences = (&locale.into_locale()).into();
        let short = CompactDecimalFormatter::try_new_short(preferences, Default::default());
        let long = CompactDecimalFormatter::try_new_long(preferences, Default::default());
        for formatter in [short, long].into_iter().flatten() {
            let powers: BTreeSet<u8> =
                (3..=12).map(|it| formatter.compact_exponent_for_magnitude(it)).collect();
            // A number of each plural form.
            for (power, digits) in powers.iter().flat_map(|power| [10, 15, 20, 50].map(|it| (*power, it))) {
                let mut number = Decimal::from(digits);
                number.multiply_pow10(i16::from(power) - 1);
                let text = formatter.format(&number).to_string();
                let Some((_, suffix)) = text.rsplit_once(char::is_numeric).filter(|_| power > 0) else {
                    continue;
                };
                let word = crawlcache_html::tidy(suffix).trim_end_matches('.').to_owned();
                if word.starts_with(is_letter) {
                    words.entry(multiplier_key(&word)).or_default().insert((locale.language, power));
                }
            }
        }
    }
    words
});

impl Names {
    fn locales() -> Vec<DataLocale> {
        every::<DatetimeNamesMonthGregorianV1>().map(|(locale, _)| locale).collect()
    }
}

/// The case of a short word matters: `mM` is a billion in Catalan, and `mm` is not.
fn multiplier_key(word: &str) -> String {
    if word.chars().count() > 2 { word.to_lowercase() } else { word.to_owned() }
}

/// The meaning in `language`, if it has the word; `Some(None)` if it has it for several.
fn meaning_in(meanings: &Meanings, language: Language) -> Option<Option<u8>> {
    let mut own = meanings.iter().filter(|(each, _)| *each == language).map(|(_, meaning)| *meaning);
    own.next().map(|first| own.next().is_none().then_some(first))
}

/// The meaning that at least four in five languages with the word agree on.
fn common_meaning(meanings: &Meanings) -> Option<u8> {
    let count = |meaning: u8| meanings.iter().filter(|(_, each)| *each == meaning).count();
    meanings.iter().map(|(_, meaning)| *meaning).find(|meaning| count(*meaning) * 5 >= meanings.len() * 4)
}

/// The month that a word in lower case is, or is short for. `Some(None)` if that depends on a language
/// that the page does not name: `listopad` is November in Polish, and October in Croatian.
pub(super) fn month(word: &str, language: Language) -> Option<Option<u8>> {
    let longer = MONTHS.range(word.to_owned()..).take_while(|(name, _)| name.starts_with(word));
    let is_long_enough = word.chars().count() >= 3;
    let by_start: Meanings = longer.filter(|_| is_long_enough).flat_map(|(_, all)| all).copied().collect();
    let exact = MONTHS.get(word);
    let in_language = |language| {
        exact.and_then(|exact| meaning_in(exact, language)).or_else(|| meaning_in(&by_start, language))
    };
    in_language(language)
        .or_else(|| in_language(ENGLISH))
        .or_else(|| exact.filter(|_| is_long_enough).map(common_meaning))
        .or_else(|| common_meaning(&by_start).map(Some))
}

/// Whether a word in lower case names a day of the week, in `language` or in English; with no language, in any.
pub(super) fn is_weekday(word: &str, language: Language) -> bool {
    WEEKDAYS
        .iter()
        .any(|(each, day)| day == word && (language.is_unknown() || [language, ENGLISH].contains(each)))
}

/// A word that multiplies the number before it, in some language.
pub(super) struct Multiplier {
    /// `None` if it stands for several.
    pub(super) power: Option<u8>,
    /// The page's language or English has it. Otherwise it may well be a unit: `min` is a thousand in Azerbaijani.
    pub(super) is_native: bool,
    pub(super) languages: usize,
}

pub(super) fn multiplier(word: &str, language: Language) -> Option<Multiplier> {
    let meanings = MULTIPLIERS.get(&multiplier_key(word))?;
    let native = meaning_in(meanings, language).or_else(|| meaning_in(meanings, ENGLISH));
    // What is like `billion` is a thousand times more in some languages than in others.
    let is_certain = |power: &u8| *power < 12 || word.starts_with(super::multiplier::is_east_asian);
    let power = native.unwrap_or_else(|| common_meaning(meanings).filter(is_certain));
    Some(Multiplier { power, is_native: native.is_some(), languages: meanings.len() })
}

/// Marks are letters too: Indian scripts write their vowels with them.
pub(crate) fn is_letter(character: char) -> bool {
    character.is_alphabetic()
        || (!character.is_ascii()
            && GeneralCategoryGroup::Mark.contains(CodePointMapData::<GeneralCategory>::new().get(character)))
}

pub(crate) fn is_currency_sign(character: char) -> bool {
    character == '$'
        || (!character.is_ascii()
            && CodePointMapData::<GeneralCategory>::new().get(character) == GeneralCategory::CurrencySymbol)
}

/// Whether a word or sign is a currency's: `€`, `R$`, `zł`, `PLN`.
pub(crate) fn is_currency(word: &str) -> bool {
    static SYMBOLS: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
        let symbols = (1..1000).filter_map(Currency::from_numeric).map(|it| it.symbol().symbol);
        symbols.map(|symbol| symbol.trim_end_matches('.').to_owned()).filter(|it| it.len() > 1).collect()
    });
    word.ends_with(is_currency_sign)
        || Currency::from_code(word).is_some()
        || SYMBOLS.contains(word)
        || SPELLED_OUT.contains(&&*word.to_lowercase())
}

import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from origin import Answer, closed_port
from pydantic import BaseModel, Field, HttpUrl

import crawlcache
from crawlcache import Extractor, InputError, Llm, LlmError, NoSelectors, SelectorSets, SettingError

SCHEMA = {"title": str, "price": float, "tags": list[str]}


def page(n):
    return f"https://shop.example/{n}", (
        f"<div class=book><h1>Café n{n}</h1><p class=price>1.{n:03},50 €</p><ul class=tags><li>t{n}<li>new</ul>"
        f"<p><b>Published:</b> {n} May 2020</p><a class=cover href=/covers/{n}.png>cover</a></div>"
    )


def record(n):
    return {"title": f"Café n{n}", "price": 1000.5 + n, "tags": [f"t{n}", "new"]}


def oracle(question):
    return record(int(question.url.rsplit("/")[-1]))


@pytest.fixture
def taught(tmp_path):
    extractor = Extractor(tmp_path, SCHEMA)
    extractor.learn(*page(1), record(1))
    return extractor


def test_one_example_serves_later_runs(taught, tmp_path):
    url, html = page(2)
    for extractor in [Extractor(tmp_path, SCHEMA), pickle.loads(pickle.dumps(taught))]:
        assert extractor.extract(url, html) == extractor.extract(url, html.encode()) == [record(2)]
    with pytest.raises(NoSelectors, match="another template"):
        taught.extract(url, "<h1>Access denied</h1>")
    assert taught.stats() == {
        "pages": 1,
        "records": 0,
        "refusals": 1,
        "unclear": 0,
        "llm_calls": 0,
        "llm_calls_saved": 0,
    }


def test_values_have_the_types_of_the_schema():
    extractor = Extractor(
        "memory:", {"price": Decimal, "published": date, "cover": "url", "stock": int | None}
    )
    extractor.learn(
        *page(1), {"price": Decimal("1001.50"), "published": date(2020, 5, 1), "cover": "/covers/1.png"}
    )
    cover = "https://shop.example/covers/2.png"
    [found] = extractor.extract(*page(2))
    assert found == {"price": Decimal("1002.5"), "published": date(2020, 5, 2), "cover": cover, "stock": None}
    assert isinstance(found["price"], Decimal)


def test_a_pydantic_model_gives_instances_and_validates():
    class Book(BaseModel):
        name: str = Field(alias="title")
        price: Decimal = Field(lt=1005)
        cover: HttpUrl
        stock: int = 7

    def book(n):
        return Book(title=f"Café n{n}", price=1000.5 + n, cover=f"https://shop.example/covers/{n}.png")

    extractor = Extractor("memory:", Book)
    extractor.learn(*page(1), book(1))
    assert extractor.extract(*page(2)) == [book(2)]
    with pytest.raises(NoSelectors, match="less than 1005"):
        extractor.extract(*page(9))


def test_a_gap_in_a_list_shifts_nothing():
    def listing(rows):
        cards = (
            f"<li class=card><h3>{name}</h3>{f'<i class=price>${price}</i>' * bool(price)}"
            for name, price in rows
        )
        return "https://shop.example/", f"<ul id=results>{''.join(cards)}</ul>"

    extractor = Extractor("memory:", {"name": str, "price": int})
    extractor.learn(
        *listing([("Ash", 1), ("Elm", 2), ("Oak", 3)]),
        [{"name": "Ash", "price": 1}, {"name": "Elm", "price": 2}],
    )
    rows = [("Fir", 4), ("Yew", None), ("Box", 6)]
    assert [tuple(each.values()) for each in extractor.extract(*listing(rows))] == rows


@pytest.mark.parametrize(
    "schema", [{}, {"a": dict}, {"a": list}, {"a": list[list[str]]}, {"a": int | str}, {"a": 3}, ["a"]]
)
def test_a_bad_schema(schema):
    with pytest.raises(InputError, match="invalid schema"):
        Extractor("memory:", schema)


def test_bad_input_stores_nothing():
    extractor = Extractor("memory:", SCHEMA, max_html_size="100kB")
    for arguments, message in [
        ((*page(1), record(1) | {"title": "Cafe m1"}), 'field "title".*nearest text is "Café n1"'),
        ((*page(1), {"titel": "Café n1"}), "no field"),
        ((*page(1), {"price": float("nan")}), "records"),
        (("shop", page(1)[1], record(1)), "url"),
        ((page(1)[0], None, record(1)), "html"),
        ((page(1)[0], "<div>" * 600, record(1)), "512 deep"),
        ((page(1)[0], "x" * 200_000, record(1)), "larger than"),
    ]:
        with pytest.raises(InputError, match=message):
            extractor.learn(*arguments)
    assert SelectorSets(extractor.cache).list() == []
    for options in [{"budget": -1}, {"llm": "gpt"}, {"synthesize": 3}, {"ttl": "soon"}]:
        with pytest.raises(SettingError, match=next(iter(options))):
            Extractor("memory:", SCHEMA, **options)


def test_threads_share_their_calls():
    extractor = Extractor("memory:", SCHEMA, synthesize=oracle)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda n: extractor.extract(*page(n)), range(1, 25)))
    assert found == [[record(n)] for n in range(1, 25)]
    assert extractor.stats()["llm_calls"] == 2


def test_the_functions_exception_reaches_the_caller():
    replies = [lambda question: 1 / 0, lambda question: json.dumps(oracle(question))]
    extractor = Extractor("memory:", SCHEMA, synthesize=lambda question: replies.pop(0)(question))
    with pytest.raises(ZeroDivisionError):
        extractor.extract(*page(1))
    assert extractor.extract(*page(1)) == [record(1)]


def test_an_llm(origin):
    def completion(records):
        return Answer(json.dumps({"choices": [{"message": {"content": json.dumps({"records": records})}}]}))

    origin.script(completion([record(77)]), completion([record(2)]), completion([record(3)]))
    extractor = Extractor("memory:", SCHEMA, llm=Llm(origin("/v1"), "small", api_key="k"))
    with pytest.raises(LlmError, match="not on the page"):
        extractor.extract(*page(1))
    assert [extractor.extract(*page(n)) for n in (2, 3, 4)] == [[record(2)], [record(3)], [record(4)]]
    assert origin.seen[0].headers["Authorization"] == "Bearer k"
    assert origin.take() == ["POST /v1/chat/completions"] * 3
    with pytest.raises(LlmError, match="did not answer"):
        Extractor("memory:", SCHEMA, llm=Llm(f"http://127.0.0.1:{closed_port()}", "m")).extract(*page(1))


def test_sets_are_listed_edited_and_removed(taught, tmp_path):
    sets = SelectorSets(tmp_path)
    [stored] = sets
    assert (stored.site, stored.examples, stored.schema["tags"]) == ("shop.example", 1, "list[string]")
    with pytest.raises(InputError, match="invalid selector"):
        sets.edit(stored.id, {"fields": stored.set["fields"] | {"title": "h1 >"}})
    sets.edit(stored.id, {"fields": stored.set["fields"] | {"title": "h1 | after('Café')"}})
    assert taught.extract(*page(2))[0]["title"] == "n2"
    sets.remove(stored.id)
    with pytest.raises(NoSelectors):
        taught.extract(*page(2))
    taught.learn(*page(1), record(1))
    assert (sets.clear("other.example"), sets.clear("shop.example"), sets.list()) == (0, 1, [])


def test_an_expired_set_is_not_used(taught):
    with pytest.raises(NoSelectors, match="expired"):
        crawlcache.Extractor(taught.cache, SCHEMA, ttl=1e-6).extract(*page(2))


@dataclass
class Variant:
    size: str
    price: Decimal
    note: str = "none"


@dataclass
class Product:
    name: str
    variants: list[Variant]


class VariantModel(BaseModel):
    size: str
    price: Decimal
    note: str = "none"


class ProductModel(BaseModel):
    name: str
    variants: list[VariantModel]


def product_page(name, prices):
    rows = "".join(f"<li><b>{size}</b> <i>{price} zł</i>" for size, price in prices.items())
    return f"<div id=item><h1>{name}</h1><ul class=sizes>{rows}</ul></div>"


@pytest.mark.parametrize(
    ("schema", "product", "variant"),
    [
        (Product, Product, Variant),
        (ProductModel, ProductModel, VariantModel),
        ({"name": str, "variants": [{"size": str, "price": Decimal}]}, dict, dict),
    ],
)
def test_nested_records(schema, product, variant):
    def made(name, prices):
        return product(
            name=name, variants=[variant(size=size, price=Decimal(it)) for size, it in prices.items()]
        )

    first, second = ("Bluza", {"S": "10.5", "M": "12"}), ("Sweter", {"M": "20.1", "L": "22", "XL": "24"})
    extractor = Extractor("memory:", schema)
    extractor.learn("https://shop.example/1", product_page(*first), made(*first))
    assert extractor.extract("https://shop.example/2", product_page(*second)) == [made(*second)]


def test_an_unclear_optional_value_is_reported():
    extractor = Extractor("memory:", {"title": str, "price": float | None})
    extractor.learn(*page(1), {"title": "Café n1", "price": 1001.5})
    url, html = page(2)
    with pytest.warns(crawlcache.UnclearValue, match="'price' is unclear"):
        found = extractor.extract(url, html.replace("€", "€ / month"))
    assert found == [{"title": "Café n2", "price": None}]
    assert ([*found.unclear[0]], extractor.stats()["unclear"]) == (["price"], 1)


def test_the_records_that_changed(origin, tmp_path):
    def answer(price):
        data = json.dumps({"@type": "Product", "name": "Lampa", "offers": {"price": price}})
        html = f"<script type=application/ld+json>{data}</script><h1>Lampa</h1><p>{price} zł"
        return Answer(html)

    origin.script(answer(15), answer(12))
    extractor = Extractor(tmp_path, {"name": str, "price": float})
    first, second = (extractor.changes(origin("/lampa"), ignore_robots_txt=True) for _ in range(2))
    assert (first.is_first, bool(first), first.unchanged) == (True, False, 1)
    assert [each.fields for each in second.changed] == [[("price", 15.0, 12.0)]]
    with pytest.raises(SettingError, match="key"):
        extractor.changes(origin("/lampa"), key="sku")
